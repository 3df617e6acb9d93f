"""Which scores each split is evaluated with, and where the metrics of repeats end up."""

from math import log2

import polars as pl
import pytest
import torch

from tests.shops import add_shop, interactions, rows_of
from winnowrec.assets.cache.context import RunContext
from winnowrec.assets.training.fitting import Fitting
from winnowrec.assets.training.trainings import Training
from winnowrec.models.recommenders.base import Recommender
from winnowrec.models.settings import Settings
from winnowrec.pipelines import api
from winnowrec.pipelines.cli.summaries import show_run

# Each user's orders, oldest first: the last is for test, and the one before for validation.
ORDERS = {"u": ["a b c", "a", "d", "b d e"], "v": ["a b", "a", "b", "c"], "w": ["a", "a", "a", "a"]}


@pytest.mark.slow
def test_repeats_and_new_items_reach_sql_the_summary_and_the_report(tmp_path, capsys):
    rows = [
        (user, item, f"{user}{day}", 1_700_000_000 + 86_400 * day)
        for user, orders in ORDERS.items()
        for day, order in enumerate(orders)
        for item in order.split()
    ]
    table = pl.DataFrame(rows, ["user_id", "item_id", "order_id", "timestamp"], orient="row")
    settings = {"allow_repeats": True, "cutoffs": [2, 20], "epochs": 1}
    api.add("shop", interactions=table, settings=settings, folder=tmp_path)
    show_run(api.run("shop", models=["popularity"], folder=tmp_path))

    # The order of popularity is a, b, c. Item d is u's by then, though no model has learned it.
    query = "SELECT metric, value FROM metrics WHERE split = 'test' AND k = 2"
    second = 1 / log2(3)
    expected = {
        "mrr": (1 / 2 + 0 + 1) / 3,
        "recall_again": (1 / 2 + 1) / 2,
        "ndcg_again": (second / (1 + second) + 1) / 2,
        "recall_new": 1,
        "ndcg_new": 1,
    }
    found = dict(rows_of(tmp_path, query))
    assert {name: found[name] for name in expected} == pytest.approx(expected)
    printed = capsys.readouterr().out
    assert all(f"{name}@2 " in printed for name in expected)

    api.run("shop", select=["leaderboard"], models=["popularity", "ease"], folder=tmp_path)
    reports = api.report(folder=tmp_path).parent / "shop"
    for name in ("models", "leaderboard"):
        apart = pl.read_csv(reports / f"{name}_on_repeats_and_new_items.csv")
        assert apart.filter(model="popularity")["recall_again@2"].item() == 0.75


class Plain(Recommender[Settings]):
    """Prefers the first items."""

    calls = 0

    def scorer(self):
        def score(users):
            self.calls += 1
            return -torch.arange(float(self.data.items)).repeat(len(users), 1)

        return score


class Backwards(Plain):
    def scorer(self):
        return lambda users: -Plain.scorer(self)(users)


class CrossFitted(Plain):
    validation_scorer = Backwards.scorer


@pytest.mark.parametrize("split", ["given", "user-time"])
def test_validation_alone_is_ranked_with_the_validation_scorer(tmp_path, split):
    rows = interactions().with_row_index("timestamp", 1_700_000_000)
    add_shop(tmp_path, rows, settings={"split": split})
    parts = Training(RunContext(tmp_path, "shop"), "popularity", 0).recipe.inputs
    artifacts = {part.name: part.artifact for part in parts}

    def evaluated(kind):
        fitting = Fitting(kind, Settings(), 0, artifacts, "cpu", None, "", print)
        found = fitting.evaluate(tmp_path, "run", [10], whole=False)
        calls, gate = fitting.model.calls, fitting.validate(tmp_path).valid_score
        valid, test = ([m for m in found["metrics"] if m["split"] == s] for s in ("valid", "test"))
        return (valid, found["valid_score"], gate), test, calls

    plain, backwards, crossed = map(evaluated, (Plain, Backwards, CrossFitted))
    assert backwards[0] == crossed[0] != plain[0]
    assert plain[1] == crossed[1] != backwards[1]
    assert (plain[2], crossed[2]) == (1 if split == "given" else 2, 2)
