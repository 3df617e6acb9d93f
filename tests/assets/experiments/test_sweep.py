"""The runner under every experiment."""

from dataclasses import replace

import pytest

from tests.shops import QUICK, interactions, rows_of, set_own_settings
from tests.sweeps import new_sweep, swept
from winnowrec.assets.cache.experiment_settings import checked
from winnowrec.assets.experiments.findings.sections import sections
from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.records.runs import all_runs
from winnowrec.data_lake.records.studies import study_files
from winnowrec.data_lake.storage.store import Lake
from winnowrec.pipelines import api

SMALL = {"models": ["lightgcn"], "ratios": [0.1, 0.2]}
RUNS = "SELECT count(DISTINCT run_id) FROM robustness"


def test_only_new_trials_run_and_earlier_rows_stay(shop):
    said = []
    assert swept(shop, "robustness", log=said.append, **SMALL).trained == 4
    assert said[1].startswith("robustness on shop: 5 trials")
    assert said[-1].startswith("[4/4, about 0:00:00 left] lightgcn, seed 0, remove 20%")
    assert swept(shop, "robustness", **SMALL).trained == 0
    assert swept(shop, "robustness", seeds=[0, 1], **SMALL).trained == 5
    assert swept(shop, "robustness", models=["popularity"], ratios=[0.1]).trained == 2
    counts = "SELECT model, count(DISTINCT run_id) FROM robustness GROUP BY 1 ORDER BY 1"
    assert rows_of(shop, counts) == [("lightgcn", 10), ("popularity", 3)]


def test_a_killed_sweep_keeps_its_finished_trials(shop):
    killed = new_sweep(shop, "robustness", **SMALL)
    assert killed.plan() == 4
    killed.run_step(2)
    assert swept(shop, "robustness", **SMALL).trained == 3


def test_finishing_runs_the_steps_that_never_started(shop):
    sweep = new_sweep(shop, "robustness", **SMALL)
    sweep.plan()
    sweep.run_step(2)
    assert (sweep.finish().trials, rows_of(shop, RUNS)) == (5, [(5,)])


def test_the_steps_of_a_reexecution_share_what_is_left(shop):
    cancelled = new_sweep(shop, "robustness", **SMALL)
    cancelled.plan()
    cancelled.run_step(0)
    first, second = [], []

    def start_another_step(message):
        first.append(message)
        if message.startswith("[1/3"):
            replace(resumed, log=second.append).run_step(7)

    resumed = new_sweep(shop, "robustness", log=start_another_step, **SMALL)
    resumed.run_step(1)
    assert [message[:4] for message in first[2:] + second] == ["[1/3", "[2/3", "[3/3"]
    assert len(second) == 2
    assert (resumed.finish().trained, rows_of(shop, RUNS)) == (3, [(5,)])


def test_a_diverging_trial_is_recorded_once_and_costs_no_other(shop):
    options = {"models": ["lightgcn"], "grid": {"learning_rate": [1e30, 0.02]}}
    [study] = swept(shop, "sensitivity", **options).studies
    assert len(study.failures) == 1
    assert rows_of(shop, "SELECT DISTINCT setting FROM sensitivity ORDER BY 1") == [
        ("0.01",),
        ("0.02",),
    ]
    [(trial, error)] = rows_of(shop, "SELECT trial, error FROM failed_trials")
    assert ("learning_rate 1e+30" in trial, "Lower learning_rate" in error) == (True, True)
    again = swept(shop, "sensitivity", **options)
    assert (again.trained, len(again.studies[0].failures)) == (0, 1)
    swept(shop, "sensitivity", models=["lightgcn"], grid={"layers": [0]})
    assert rows_of(shop, "SELECT trial FROM failed_trials") == [(trial,)]


@pytest.mark.slow
def test_one_off_settings_leave_the_datasets_rows_and_each_other_alone(shop):
    swept(shop, "robustness", **SMALL)
    own = rows_of(shop, "FROM robustness ORDER BY ALL"), rows_of(shop, "FROM loss_under_noise")
    [section] = (part for part in sections(Lake.of(shop), "shop") if part.title == "Robustness")
    for layers, noise in ((1, "add"), (3, "add"), (1, "remove")):
        options = {"models": ["lightgcn"], "ratios": [0.2], "noises": [noise]}
        swept(shop, "robustness", overrides={"layers": layers}, **options)
    assert own == (
        rows_of(shop, "FROM robustness ORDER BY ALL"), rows_of(shop, "FROM loss_under_noise")
    )  # fmt: skip
    counts = "SELECT overrides ->> 'layers', count(DISTINCT run_id) FROM one_off_robustness"
    assert rows_of(shop, f"{counts} GROUP BY 1 ORDER BY 1") == [("1", 3), ("3", 2)]
    first, *others = (part for part in sections(Lake.of(shop), "shop") if "Robust" in part.title)
    assert first.tables[0].rows.equals(section.tables[0].rows)
    assert [part.tables[0].rows["noise"].to_list() for part in others] == [
        ["add", "remove"],
        ["add"],
    ]
    assert len({part.tables[0].name for part in (first, *others)}) == 3
    assert '{"layers": 3}' in others[1].notes[-1]


def test_a_setting_that_changes_nothing_is_no_one_off(shop):
    swept(shop, "robustness", overrides={"winnow.width": 8}, models=["lightgcn"], ratios=[0])
    assert (rows_of(shop, RUNS), rows_of(shop, "FROM one_off_robustness")) == ([(1,)], [])


def test_one_off_rows_go_when_the_settings_under_them_change(shop):
    options = {"overrides": {"width": 8}, "ratios": [0]}
    swept(shop, "robustness", models=["lightgcn"], **options)
    set_own_settings(shop, QUICK | {"epochs": 1})
    swept(shop, "robustness", models=["bpr"], **options)
    assert rows_of(shop, "SELECT DISTINCT model FROM one_off_robustness") == [("bpr",)]


def test_a_one_off_study_under_the_plain_name_is_kept(shop):
    """Version 0.2.0 stored it so."""
    swept(shop, "robustness", overrides={"width": 8}, models=["lightgcn"], ratios=[0])
    [path] = study_files(Lake.of(shop))
    path.rename(path.with_name("robustness.json"))
    swept(shop, "robustness", models=["popularity"], ratios=[0])
    assert rows_of(shop, "SELECT DISTINCT model FROM one_off_robustness") == [("lightgcn",)]


def test_rows_stop_being_current_with_their_settings_and_go_with_their_data(shop):
    state = "SELECT model, bool_and(is_current) FROM robustness GROUP BY 1 ORDER BY 1"
    swept(shop, "robustness", models=["lightgcn", "popularity"], ratios=[0.1])
    set_own_settings(shop, QUICK | {"lightgcn.layers": 1})
    api.run("shop", select=["interactions"], folder=shop)
    assert rows_of(shop, state) == [("lightgcn", False), ("popularity", True)]
    interactions().slice(10).write_csv(shop / "rows.csv")
    swept(shop, "robustness", models=["popularity"], ratios=[0.1])
    assert rows_of(shop, state) == [("popularity", True)]


def test_a_step_refuses_data_that_changed_since_the_plan(shop):
    sweep = new_sweep(shop, "robustness", **SMALL)
    sweep.plan()
    interactions().slice(10).write_csv(shop / "rows.csv")
    with pytest.raises(InputError, match="planned with"):
        sweep.run_step(0)


@pytest.mark.slow
def test_ablation_drops_each_part_and_each_modality(shop):
    swept(shop, "ablation")
    joined = "ablation JOIN runs USING (run_id)"
    query = f"SELECT DISTINCT variant, run_id, config ->> 'fusion' FROM {joined}"
    found = {variant: (run_id, fusion) for variant, run_id, fusion in rows_of(shop, query)}
    parts = ["MMD", "gate", "MMD and gate", "FF", "BD", "text", "review", "image", "category"]
    assert set(found) == {"whole", *(f"w/o {part}" for part in parts)}
    assert [variant for variant, (_, fusion) in found.items() if fusion == "false"] == ["w/o FF"]
    inputs = all_runs(Lake.of(shop))
    [blind] = (run.record for run in inputs if run.record.run_id == found["w/o image"][0])
    assert ("text_features" in blind.inputs, "image_features" in blind.inputs) == (True, False)


def test_sensitivity_moves_one_setting_at_a_time_and_shares_the_clean_run(shop):
    grid = {"neighbours": [3, 10], "consistency,conflict": [[2, 0.5]]}
    assert swept(shop, "sensitivity", grid=grid).trained == 2
    query = (
        "SELECT DISTINCT parameter, setting, is_own, purpose, config ->> 'conflict' "
        "FROM sensitivity JOIN runs USING (run_id) ORDER BY ALL"
    )
    assert rows_of(shop, query) == [
        ("consistency,conflict", "1,1", True, "clean", "1.0"),
        ("consistency,conflict", "2,0.5", False, "sensitivity", "0.5"),
        ("neighbours", "10", True, "clean", "1.0"),
        ("neighbours", "3", False, "sensitivity", "1.0"),
    ]
    with pytest.raises(InputError, match="Did you mean 'omega'"):
        swept(shop, "sensitivity", grid={"omeg": [1]})


@pytest.mark.parametrize(
    ("block", "words"),
    [
        ({"seed": [1]}, "Did you mean 'seeds'"),
        ({"robustness": {"trials": 3}}, "'robustness.trials'"),
        ({"ratios": [5]}, "less than 1"),
    ],
)
def test_a_bad_block_is_refused(block, words):
    with pytest.raises(InputError, match=words):
        checked(block)
