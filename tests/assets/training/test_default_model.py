"""blend through the lake, on a shop with repeats that is large enough for its ranker."""

import polars as pl
import pytest

from tests.feeds import day
from tests.shops import rows_of
from tests.sweeps import swept
from winnowrec.assets.cache.settings import resolve
from winnowrec.models.recommenders.blend.settings import BlendConfig
from winnowrec.pipelines import api

RANKINGS = "SELECT user_id, rank, item_id, score FROM rankings ORDER BY ALL"
SETTINGS = {"epochs": 2, "width": 8, "earlier_windows": 1, "trees": 10}
ORDERS = pl.concat(day(number) for number in range(5))


def run(folder, orders, split, models=("blend",)):
    folder.mkdir(exist_ok=True)
    orders.write_csv(folder / "orders.csv")
    api.add(
        "shop", interactions=folder / "orders.csv", split=split, settings=SETTINGS, folder=folder
    )
    api.run("shop", models=models, folder=folder)
    return folder


@pytest.mark.parametrize("split", ["time", "user-time"])
def test_no_ranking_moves_when_the_test_rows_change(tmp_path, split, caplog):
    caplog.set_level("INFO", "winnowrec")
    first = run(tmp_path / "first", ORDERS, split)
    assert "Too few targets" not in caplog.text
    times = api.sql("SELECT timestamp FROM events WHERE split = 'test'", folder=first).to_series()
    is_test = pl.col("timestamp").is_in(times.implode())
    others = pl.when(is_test).then(pl.col("item_id").reverse().over(is_test)).otherwise("item_id")
    second = run(tmp_path / "second", ORDERS.with_columns(item_id=others), split)
    blends = RANKINGS.replace("ORDER", "JOIN runs USING (run_id) WHERE model = 'blend' ORDER")
    assert rows_of(first, blends) == rows_of(second, blends) != []
    tests = "SELECT value FROM metrics WHERE split = 'test' ORDER BY model, metric, k"
    assert rows_of(first, tests) != rows_of(second, tests)


@pytest.mark.slow
def test_noise_and_each_signal_change_what_it_finds(tmp_path):
    folder = run(tmp_path, ORDERS, "time")
    swept(folder, "robustness", models=["blend"], ratios=[0.2])
    swept(folder, "ablation", models=["blend"])
    scores = "SELECT {}, value FROM {} WHERE metric = 'ndcg' AND k = 20"
    by_variant = dict(rows_of(folder, scores.format("variant", "ablation")))
    for signal in ("each_like", "transitions", "co_likes", "orders", "repeats", "trends"):
        assert by_variant[f"w/o {signal}"] != by_variant["whole"]
    noisy = [value for _, value in rows_of(folder, scores.format("ratio", "robustness"))]
    assert len(set(noisy)) == len(noisy) > 2


def test_winnows_settings_hold_for_blend_unless_it_has_its_own():
    given = {"width": 8, "winnow.width": 16, "winnow.epochs": 3, "blend.epochs": 4}
    config = resolve("blend", BlendConfig, given)
    assert (config.width, config.epochs) == (16, 4)
