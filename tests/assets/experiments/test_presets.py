"""The papers' comparisons, with every model that they name."""

from datetime import datetime, timedelta

import polars as pl
import pytest

from tests.shops import QUICK, add_shop, interactions, rows_of
from tests.sweeps import swept
from winnowrec.assets.cache import settings
from winnowrec.assets.cache.experiment_settings import EXPERIMENT_SETTINGS
from winnowrec.assets.cache.resource import Pipeline
from winnowrec.models.recommenders.registry import PRESETS

BRIEF = {"epochs": 1, "batch_size": 256}


def swept_as(preset, folder, name, **options):
    pipeline = Pipeline(folder=str(folder), preset=preset, settings=BRIEF, experiments=options)
    chosen = settings.resolve(name, EXPERIMENT_SETTINGS[name], *pipeline.experiment_layers())
    overrides = pipeline.checked_context("shop").overrides
    [study] = swept(folder, name, overrides=overrides, **chosen.model_dump()).studies
    assert study.failures == []
    return study


def test_table_2_holds_every_model_on_text_and_images_only(shop):
    study = swept_as("jbm_diff_table2", shop, "leaderboard")
    models = {row["model"] for row in study.rows}
    assert (len(models), models) == (21, set(PRESETS["jbm_diff_table2"]["leaderboard.models"]))
    assert {row["settings"] for row in study.rows} == {"{}"}
    assert study.overrides["without"] == ["review", "category"]


@pytest.mark.slow
def test_the_noise_study_has_six_models_under_four_kinds_of_noise(shop):
    swept_as("jbm_diff_noise", shop, "robustness", ratios=[0.2])
    query = "SELECT noise, count(DISTINCT model) FROM one_off_robustness GROUP BY 1"
    assert dict(rows_of(shop, query)) == dict.fromkeys(
        ["none", "text", "image", "add", "remove"], 6
    )


@pytest.mark.parametrize("name", ["robustness", "ablation", "sensitivity", "tuning", "leaderboard"])
def test_sequential_models_work_in_every_experiment(name, tmp_path):
    rows = interactions().drop("split")
    times = pl.Series([datetime(2024, 1, 1) + timedelta(hours=n * n) for n in range(len(rows))])
    own = QUICK | BRIEF | {"split": "user-time"}
    folder = add_shop(tmp_path, rows.with_columns(timestamp=times), settings=own)
    options = {"robustness": {"ratios": [0.2]}, "tuning": {"trials": 2}}.get(name, {})
    [study] = swept(folder, name, models=["truthsr", "tim4rec"], seeds=[0], **options).studies
    assert (study.failures, {row["model"] for row in study.rows}) == ([], {"truthsr", "tim4rec"})
