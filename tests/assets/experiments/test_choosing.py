"""The two experiments that choose: tuning and the leaderboard."""

import json
import statistics

import polars as pl
import pytest
from scipy.stats import ttest_rel

from tests.shops import QUICK, add_shop, interactions, rows_of
from tests.sweeps import new_sweep, swept
from winnowrec.assets.cache.context import RunContext
from winnowrec.assets.experiments.trials import Outcome, Trial, run_trial
from winnowrec.data_lake.records.datasets import DatasetsFile
from winnowrec.pipelines import api

SEARCH = {
    "models": ["lightgcn"],
    "space": {"learning_rate": {"low": 1e-6, "high": 0.1, "log": True}},
}
SLOW_START = QUICK | {"epochs": 6, "learning_rate": 1e-6, "layers": 0}
TRIALS = "SELECT number, settings, state, valid_score, is_best FROM tuning ORDER BY 1"


@pytest.fixture
def plain_shop(tmp_path):
    return add_shop(tmp_path / "plain", settings=SLOW_START)


@pytest.mark.slow
def test_tuning_prunes_resumes_and_its_winner_becomes_the_datasets_own(plain_shop):
    swept(plain_shop, "tuning", trials=5, **SEARCH)
    first = rows_of(plain_shop, TRIALS)
    assert swept(plain_shop, "tuning", trials=12, adopt=True, **SEARCH).trained == 7
    trials = rows_of(plain_shop, TRIALS)
    assert [row[:4] for row in trials[:5]] == [row[:4] for row in first]
    assert {state for _, _, state, _, _ in trials} == {"finished", "pruned"}
    [(_, settings, _, score, _)] = (row for row in trials if row[4])
    assert score == max(row[3] for row in trials) > trials[0][3]
    assert DatasetsFile(plain_shop).get("shop").settings == SLOW_START | json.loads(settings)
    api.run("shop", models=["lightgcn"], folder=plain_shop)
    clean = "SELECT best_valid_score FROM runs WHERE purpose = 'clean'"
    assert rows_of(plain_shop, clean) == [(pytest.approx(score),)]


@pytest.mark.slow
def test_tuning_does_not_see_the_test_rows(plain_shop, tmp_path):
    elsewhere = pl.col("item_id").shift(10, fill_value="i39")
    moved = pl.when(split="test").then(elsewhere).otherwise("item_id").alias("item_id")
    other = add_shop(tmp_path / "other", interactions().with_columns(moved), settings=SLOW_START)
    for folder in (plain_shop, other):
        swept(folder, "tuning", trials=8, **SEARCH)
    assert rows_of(plain_shop, TRIALS) == rows_of(other, TRIALS)


def test_a_budget_of_time_stops_the_search(plain_shop):
    assert swept(plain_shop, "tuning", minutes=1e-9, **SEARCH).trials == 1


def test_the_leaderboard_takes_the_best_settings_on_validation_and_tests_in_pairs(plain_shop):
    for rate in (0.1, 2e-6):
        api.run("shop", models=["lightgcn"], settings={"learning_rate": rate}, folder=plain_shop)
    swept(plain_shop, "leaderboard", models=["lightgcn", "popularity"], seeds=[0, 1])
    query = "FROM leaderboard WHERE metric = 'ndcg' AND k = 10 ORDER BY model"
    ours, theirs = api.sql(query, folder=plain_shop).to_dicts()
    assert json.loads(ours["settings"]) == {"lightgcn.learning_rate": 0.1}
    assert (ours["settings_tried"], ours["seeds"], theirs["seeds"]) == (3, 2, 1)
    assert (ours["rival"], theirs["rival"]) == ("popularity", "lightgcn")

    def values(row, by):
        runs = f"run_id IN {row['run_ids']} AND metric = 'ndcg' AND k = 10"
        means = f"SELECT avg(value) FROM user_metrics WHERE {runs} GROUP BY {by} ORDER BY {by}"
        return [value for (value,) in rows_of(plain_shop, means)]

    assert ours["mean"] == pytest.approx(statistics.mean(values(ours, "run_id")))
    assert ours["deviation"] == pytest.approx(statistics.stdev(values(ours, "run_id")))
    # Four tests in all: recall and NDCG at two cutoffs.
    alone = ttest_rel(values(ours, "user_id"), values(theirs, "user_id")).pvalue
    assert alone < ours["p_value"] == theirs["p_value"] < 0.05


def test_the_leaderboard_forgets_runs_under_another_split(plain_shop):
    elsewhere = {"learning_rate": 0.1, "split": "random"}
    api.run("shop", models=["lightgcn"], settings=elsewhere, folder=plain_shop)
    swept(plain_shop, "leaderboard", models=["lightgcn"], seeds=[0])
    query = "SELECT DISTINCT split_method, settings, settings_tried FROM leaderboard"
    assert rows_of(plain_shop, query) == [("given", "{}", 1)]


def test_a_setting_given_to_the_leaderboard_is_not_traded_for_a_better_one(plain_shop):
    api.run("shop", models=["lightgcn"], settings={"learning_rate": 0.1}, folder=plain_shop)
    given = {"learning_rate": 2e-6}
    swept(plain_shop, "leaderboard", overrides=given, models=["lightgcn"], seeds=[0])
    assert rows_of(plain_shop, "SELECT DISTINCT settings FROM one_off_leaderboard") == [("{}",)]
    own_value = {"learning_rate": SLOW_START["learning_rate"]}
    swept(plain_shop, "leaderboard", overrides=own_value, models=["lightgcn"], seeds=[0])
    assert rows_of(plain_shop, "FROM leaderboard") == []


def test_the_leaderboard_finds_settings_whose_graphs_were_freed(shop):
    tried = Trial(model="content", seed=0, settings={"item_graphs.neighbours": 3})
    run_trial(RunContext(shop, "shop"), tried, "tuning")
    assert "item_graphs" in api.gc(folder=shop)["kind"]
    board = new_sweep(shop, "leaderboard", models=["content"], seeds=[0]).experiment("shop")
    assert tried in board.trials()


def test_a_seed_that_one_model_lost_counts_for_none(plain_shop):
    sweep = new_sweep(plain_shop, "leaderboard", models=["lightgcn", "bpr", "ease"], seeds=[0, 1])
    board = sweep.experiment("shop")
    outcomes = [
        Outcome(trial=trial, error="diverged") if (trial.model, trial.seed) == ("bpr", 0) else ended
        for trial, ended in board.run(board.trials())
    ]
    rows = {row["model"]: row for row in board.rows(outcomes)}
    assert {model: row["seed_list"] for model, row in rows.items()} == {
        "lightgcn": "1", "bpr": "1", "ease": "0"
    }  # fmt: skip
    assert rows["lightgcn"]["mean"] == outcomes[1].figures()[-1]["value"]
