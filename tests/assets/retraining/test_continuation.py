"""When the champion continues, and when a full training takes its place."""

import shutil
from datetime import timedelta

import polars as pl
import pytest
from safetensors.torch import load_file

from tests.feeds import ITEMS, KINDS, USERS, champion, configure, day, drop, retrain, served
from tests.shops import rows_of
from winnowrec.assets.cache.context import RunContext
from winnowrec.assets.outcomes.tracking import track
from winnowrec.assets.retraining import publishing
from winnowrec.data_lake.records.runs import RunRecord
from winnowrec.data_lake.records.serving import Serving
from winnowrec.data_lake.storage.store import WEIGHTS, Lake
from winnowrec.models.errors import DivergedError
from winnowrec.models.recommenders.blend.model import Blend
from winnowrec.pipelines import api

FEW = 60


def serving(folder):
    return Serving(Lake.of(folder), "shop").champion()


def publish(folder):
    """A retraining without Dagster, which is quicker."""
    return publishing.recommendations(RunContext(folder, "shop"))


def after(folder, number, rows=None):
    """The champion's record, and the gate's reason for or against continuing."""
    drop(folder, f"day-{number}.csv", day(number, FEW) if rows is None else rows)
    publish(folder)
    made = Serving(Lake.of(folder), "shop").state().decisions
    reasons = [one.reason for one in made if one.subject == "the champion, continued"]
    return RunRecord.of(serving(folder)), reasons[-1]


def test_a_few_rows_continue_the_champion_and_bring_in_new_users_and_items(feed, tmp_path):
    first, twin = champion(feed), shutil.copytree(feed, tmp_path / "twin", symlinks=True)
    candidates = Lake.of(feed).keys("candidate")
    # Its id sorts first, and so moves every other item's place.
    rows = day(2, FEW).with_columns(pl.col("item_id").replace(f"i{ITEMS + 2 * KINDS}", "a"))
    with (feed / "items.csv").open("a") as file:
        file.write("a,kind 0,yes\n")
    shutil.copy2(feed / "items.csv", twin)
    record, _ = after(feed, 2, rows)
    assert (record.parent_run_id, Lake.of(feed).keys("candidate")) == (first, candidates)
    assert retrain(feed).computed == []
    query = "SELECT decision, run_id FROM promotions WHERE subject = 'the champion, continued'"
    assert rows_of(feed, query) == [("promoted", champion(feed))]
    lists = Serving(Lake.of(feed), "shop").lists().read("recommendations")
    assert f"u{USERS + 2 * KINDS}" in lists["user_id"]
    assert "a" in lists["item_id"]
    best = api.recommend("shop", all=True, kind="new", k=30, folder=feed).items.filter(rank=1)
    user, item = (
        pl.col(name).str.slice(1).cast(int, strict=False) for name in ("user_id", "item_id")
    )
    assert best.select((user % KINDS == item % KINDS).mean()).item() > 0.9
    after(twin, 2, rows)
    assert serving(twin).files == serving(feed).files
    assert served(twin) == served(feed)


def test_weights_are_carried_over_by_the_items_ids(feed):
    def by_id():
        run = serving(feed)
        ids = Lake.of(feed).get(*RunRecord.of(run).inputs["items"]).read("ids")["item_id"]
        return dict(zip(ids, load_file(run.folder / WEIGHTS)["table"].tolist(), strict=True))

    before = by_id()
    with (feed / "items.csv").open("a") as file:
        file.write("a,kind 0,yes\n")
    publish(feed)
    assert by_id() == before | {"a": [0] * 32}


def test_the_same_rows_from_another_parent_make_another_champion(feed, tmp_path):
    twin = shutil.copytree(feed, tmp_path / "twin", symlinks=True)
    drop(twin, "day-2.csv", day(2, FEW))
    after(feed, 2)
    stepwise, at_once = after(feed, 3)[0], after(twin, 3)[0]
    assert (stepwise.inputs, stepwise.full_training) == (at_once.inputs, at_once.full_training)
    assert stepwise.run_id != at_once.run_id


@pytest.mark.slow
def test_growth_and_days_count_from_the_last_full_training(feed):
    configure(feed, "full_training_share = 0.07\nfull_training_days = 9")
    assert after(feed, 2)[0].parent_run_id
    record, reason = after(feed, 3)
    assert (record.parent_run_id, "full_training_share" in reason) == (None, True)
    assert after(feed, 4, day(4, 20))[0].full_training.run_id == record.run_id
    late = day(5, 20).with_columns(pl.col("timestamp") + timedelta(days=8))
    record, reason = after(feed, 5, late)
    assert (record.parent_run_id, "for 9 days" in reason) == (None, True)


def diverge(feed, monkeypatch):
    def further_losses(model, users):
        raise DivergedError("The loss is nan.")

    monkeypatch.setattr(Blend, "further_losses", further_losses)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda feed, _: (feed / "feed" / "day-2.csv").unlink(), "57 of the champion's rows have"),
        (lambda feed, _: api.forget("shop", "u7", folder=feed), "forgotten"),
        (lambda feed, _: api.rollback("shop", folder=feed), "rolled back"),
        (lambda feed, _: configure(feed, "dropout = 0.1"), "settings"),
        (lambda feed, _: (serving(feed).folder / WEIGHTS).write_text("?"), "damaged"),
        (lambda _, monkeypatch: monkeypatch.delattr(Blend, "item_weights"), "cannot continue"),
        (diverge, "It failed"),
    ],
)
def test_a_full_training_follows_when_the_champion_cannot_go_on(feed, monkeypatch, change, words):
    assert after(feed, 2)[0].parent_run_id
    change(feed, monkeypatch)
    record, reason = after(feed, 3)
    assert record.parent_run_id is None
    assert words in reason


@pytest.mark.parametrize("words", ["behind most_ordered", "behind its validation"])
def test_a_champion_that_does_badly_on_the_new_rows_is_trained_anew(feed, words):
    """Everyone buys what sold best, as the rivals foresee; or what never has, as none does."""
    configure(feed, "least_gain_share = 0")
    best = rows_of(feed, "SELECT item_id FROM bestsellers ORDER BY rank LIMIT 1")[0][0]
    item = best if "most_ordered" in words else "i295"
    record, reason = after(feed, 2, day(2, 200).with_columns(item_id=pl.lit(item)))
    assert record.parent_run_id is None
    assert words in reason


@pytest.mark.slow
def test_a_line_of_continued_champions_keeps_only_the_last_five(feed):
    first, lake = serving(feed), Lake.of(feed)
    records = [after(feed, number, day(number, 20))[0] for number in range(2, 8)]
    track(RunContext(feed, "shop"))
    api.gc(folder=feed)
    assert not first.folder.exists()
    assert [len(lake.keys(stage)) for stage in ("champion", "all_rows", "lists")] == [5, 5, 1]
    assert after(feed, 8, day(8, 20))[0].full_training == records[0].full_training is not None
    assert api.rollback("shop", folder=feed) == records[-1].run_id
    assert not publish(feed).computed
