"""What a model is given, and what is masked, when the test rows are scored."""

from datetime import datetime, timedelta
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
import torch

from winnowrec.assets.training.fitting import Fitting
from winnowrec.data_lake.prepare.interactions import InteractionSettings, prepare
from winnowrec.data_lake.prepare.splits import FORECASTING
from winnowrec.data_lake.sources.raw import INTERACTIONS, conform
from winnowrec.models.recommenders.base import BasketRecommender, Recommender
from winnowrec.models.recommenders.registry import model_type

ITEMS = [f"i{n:02}" for n in range(30)]
START = datetime(2024, 1, 1)


class Successor(BasketRecommender):
    """Scores the items by how soon they follow the latest like."""

    def basket_scorer(self):
        items = torch.arange(self.data.items, device=self.data.device)
        return lambda baskets: -((items - baskets.last(1).columns[:, None]) % len(items)).float()


class PerUser(Recommender):
    """Has only `scorer()`, and knows only the training users. Rates every item just under 3."""

    predicts_ratings = True

    def scorer(self):
        falling = 3 - torch.arange(self.data.items, device=self.data.device) / 1000
        return lambda users: falling.repeat(self.data.users, 1)[users]


def rows_of(rows):
    """From a user, an item's number, a day, a rating and a split."""
    names = ["user_id", "item_id", "timestamp", "rating", "split"]
    dated = [(u, ITEMS[i], START + timedelta(day), r, s) for u, i, day, r, s in rows]
    table = conform(pl.DataFrame(dated, names, orient="row"), INTERACTIONS)
    return table.with_columns(is_positive=pl.col("rating").fill_null(5) >= 4)


def walk(user, first, splits, ratings=(5,) * 9):
    return [(user, first + n, n, ratings[n], split) for n, split in enumerate(splits.split())]


def stored(tables, **facts):
    def read(name, *columns):
        return tables[name].select(columns or pl.all())

    def scan(events):
        return tables["interactions"].lazy()

    return SimpleNamespace(read=read, scan=scan, has_table=tables.__contains__, facts=facts)


@pytest.fixture
def evaluated(tmp_path):
    def evaluate(kind, rows, method="user-time", noisy=None, threshold=4, **settings):
        ids = pl.DataFrame({"item_id": ITEMS})
        artifacts = {
            "interactions": stored(
                {"interactions": rows}, split_method=method, like_threshold=threshold
            ),
            "items": stored({"ids": ids, "items": ids.with_columns(has_interactions=True)}),
        }
        if noisy is not None:
            artifacts["noisy_interactions"] = stored({"training": noisy})
        kind = model_type(kind) if isinstance(kind, str) else kind
        fitting = Fitting(kind, kind.config_type(**settings), 0, artifacts, "auto", None, "", print)
        fitting.train()
        metrics = fitting.evaluate(tmp_path, "run", [1], whole=True)["metrics"]
        rankings = pl.read_parquet(tmp_path / "rankings.parquet")
        lists = rankings.group_by("user_id").agg(pl.col("item_id").str.slice(1).cast(int))
        return SimpleNamespace(
            inputs=fitting.inputs,
            model=fitting.model,
            rankings=rankings,
            lists=dict(lists.rows()),
            metrics={(row["split"], row["metric"]): row["value"] for row in metrics},
        )

    return evaluate


@pytest.mark.parametrize("method", sorted(FORECASTING))
def test_validation_rows_are_input_and_masked_under_a_split_by_time(evaluated, method):
    rows = [*walk("a", 0, "train train valid"), ("a", 3, 3, 1, "valid"), ("a", 4, 4, 5, "test")]
    rows += [("b", 10, 0, 5, "train"), ("b", 20, 1, 5, "valid"), ("b", 21, 2, 5, "test")]
    run = evaluated(Successor, rows_of(rows), method)
    assert run.lists == {"a": [*range(4, 24)], "b": [*range(21, 30), *range(10), 11]}
    assert (run.metrics["valid", "recall"], run.metrics["test", "recall"]) == (0.5, 1)


@pytest.mark.parametrize("method", ["random", "given", "cold-item"])
def test_under_any_other_split_the_history_is_the_training_rows(evaluated, method):
    rows = walk("a", 0, "train train valid test") + walk("new", 10, "valid test")
    run = evaluated(Successor, rows_of(rows), method)
    assert run.lists == {"a": [*range(2, 22)]}
    assert (run.metrics["valid", "recall"], run.metrics["test", "recall"]) == (1, 0)


def test_a_user_who_came_during_validation_is_scored_by_every_model(evaluated):
    rows = walk("old", 0, "train train valid test", (2, 5, 5, 5))
    rows = rows_of(rows + walk("new", 10, "valid test") + walk("newest", 20, "test"))
    by_history, by_user = (evaluated(kind, rows, "time") for kind in (Successor, PerUser))
    assert {user: items[0] for user, items in by_history.lists.items()} == {"old": 3, "new": 11}
    assert {user: items[0] for user, items in by_user.lists.items()} == {"old": 3, "new": 1}
    assert 10 not in by_user.lists["new"]
    # The new user's rating is predicted as the mean, 3.5.
    assert by_user.metrics["test", "rmse"] == pytest.approx(np.hypot(2.003, 1.5) / 2**0.5)


def test_noise_changes_the_input_and_not_the_mask(evaluated):
    rows = rows_of(walk("a", 0, "train train valid test"))
    false_like = rows[:1].with_columns(item_id=pl.lit("i07"), timestamp=None)
    run = evaluated(
        Successor, rows, noisy=pl.concat([rows[:1], false_like], how="diagonal_relaxed")
    )
    assert run.inputs.histories_before("test")[0].likes.columns.tolist() == [0, 7, 2]
    assert run.inputs.evaluator("test").seen.columns.tolist() == [0, 1, 2]
    assert run.lists == {"a": [*range(3, 23)]}


@pytest.mark.parametrize(("day", "history"), [(1.5, [0, 1, 9, 2]), (8, [0, 1, 2, 9])])
def test_an_answer_takes_its_place_in_time(evaluated, day, history):
    rows = rows_of([*walk("a", 0, "train train valid test"), ("a", 9, day, None, "train")])
    run = evaluated(Successor, rows)
    assert run.inputs.histories_before("test")[0].likes.columns.tolist() == history
    assert not set(history) & set(run.lists["a"])


def test_rmse_is_of_ratings_predicted_from_the_validation_ratings_too(evaluated):
    rows = rows_of(walk("a", 0, "train train valid test", (1, 5, 5, 4)))
    run = evaluated("biases", rows, user_shrinkage=1)
    # The mean is 3 and the two training errors cancel, so the user's bias is (5 - 3) / (3 + 1).
    assert run.metrics["valid", "rmse"] == pytest.approx(2)
    assert run.metrics["test", "rmse"] == pytest.approx(0.5)


def test_a_stray_rating_is_a_like_that_no_rating_model_learns_or_is_scored_on(evaluated):
    def rows(stray):
        usual = [walk(user, 0, "train train train valid test", (1, 4, 5, 5, 4)) for user in "abc"]
        odd = walk("d", 0, "train valid test", [stray] * 3)
        return rows_of([row for part in (*usual, odd) for row in part])

    strayed, unrated = (evaluated("biases", rows(stray)) for stray in (99, None))
    assert strayed.inputs.training_data.rating_limits == (1, 5)
    assert strayed.metrics == unrated.metrics
    stated = evaluated("biases", rows(9), threshold=8)
    assert stated.inputs.training_data.rating_limits == (1, 9)


def shoppers():
    """Under `time`: each user has eight rows, and some come late."""
    random = np.random.default_rng(0)
    rows = [
        (f"u{user:02}", item, user // 4 + 9 * place, int(random.choice([2, 4, 5, 5])), None)
        for user in range(40)
        for place, item in enumerate(random.permutation(len(ITEMS))[:8])
    ]
    rows += [("late", item, 55 + 6 * item, 5, None) for item in range(4)]
    settings = InteractionSettings(split="time", shares=(70, 15, 15))
    return prepare(rows_of(rows), settings, is_dump=False).tables["interactions"]


HISTORY_MODELS = ["winnow", "blend", "ease", "truthsr", "tim4rec", "preference_denoiser", "biases"]


@pytest.mark.parametrize("name", [*HISTORY_MODELS, "lightgcn"])
def test_a_model_reads_the_validation_rows_and_no_test_row(evaluated, name):
    rows, is_test = shoppers(), pl.col("split") == "test"
    settings = {"epochs": 1} if "epochs" in model_type(name).config_type.model_fields else {}
    other_tests = rows.with_columns(
        pl.when(is_test)
        .then(pl.col(column).reverse().over("split"))
        .otherwise(column)
        .alias(column)
        for column in ("item_id", "timestamp")
    ).with_columns(rating=pl.when(is_test).then(pl.col("rating") - 0.5).otherwise("rating"))
    first, second = (evaluated(name, each, "time", **settings) for each in (rows, other_tests))
    torch.testing.assert_close(first.model.state_dict(), second.model.state_dict(), rtol=0, atol=0)
    assert first.rankings.equals(second.rankings)
    assert first.metrics != second.metrics
    assert "late" in first.lists

    # The scores of a user with a validation like, beside those from the training rows alone.
    user = (
        rows.filter("is_positive", split="valid").join(first.rankings, "user_id")["user_id"].max()
    )
    listed = first.rankings.filter(user_id=user)
    with torch.no_grad():
        before = first.model.scorer()(
            first.inputs.tensor(pl.Series([first.inputs.users.by_id[user]]))
        )
    before = before[0, first.inputs.items.indices(listed["item_id"]).to_list()].cpu()
    is_same = torch.allclose(before, listed["score"].to_torch(), atol=1e-5)
    assert is_same == (name not in HISTORY_MODELS)
