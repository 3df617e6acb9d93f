"""What a user who did nothing keeps from one day's lists to the next."""

import shutil
from datetime import datetime, timedelta

import polars as pl
import pytest

from tests.feeds import configure, day, drop, write_items
from winnowrec.assets.cache.context import RunContext
from winnowrec.assets.retraining import publishing
from winnowrec.assets.serving import list_parts
from winnowrec.data_lake.gate.changes import Changes
from winnowrec.data_lake.records.serving import Serving
from winnowrec.data_lake.storage.store import Lake


def published(folder, number=None):
    """Each user's item ids and scores, after a retraining with a few rows of that day."""
    if number:
        drop(folder, f"day-{number}.csv", day(number, 20))
    publishing.recommendations(RunContext(folder, "shop"))
    lists = Serving(Lake.of(folder), "shop").lists().read("recommendations")
    assert lists.select((pl.col("rank") == pl.row_index().over("user_id") + 1).all()).item()
    return {user: rest for user, *rest in lists.group_by("user_id").agg("item_id", "score").rows()}


def test_buyers_are_scored_at_once_and_every_other_user_once_in_the_stated_days(feed):
    configure(feed, "relist_days = 3")
    before, turns = published(feed), []
    idle = set(before).difference(*(day(number, 20)["user_id"] for number in (2, 3, 4)))
    for number in (2, 3, 4):
        after = published(feed, number)
        scored = {user for user in after if after[user] != before.get(user)}
        assert set(day(number, 20)["user_id"]) <= scored
        before, turns = after, [*turns, scored & idle]
    assert sorted(user for turn in turns for user in turn) == sorted(idle)
    assert min(map(len, turns)) > len(idle) / 5


def test_a_kept_list_never_holds_what_has_sold_out(feed):
    before = published(feed)
    gone = {items[0] for items, _ in list(before.values())[:5]}
    write_items(feed, unavailable=gone)
    after = published(feed, 2)
    assert {len(items) for items, _ in after.values()} == {20}
    assert gone.isdisjoint(item for items, _ in after.values() for item in items)
    assert any(after[user] == before[user] for user in before)


def test_a_full_training_keeps_more_of_idle_users_items_than_it_would_alone(feed):
    configure(feed, "full_training_share = 0")
    before, steadied = published(feed), published(feed, 2)
    configure(feed, "steadiness = 1")
    plain, buyers = published(feed), set(day(2, 20)["user_id"])

    def kept(lists):
        return sum(
            len(set(lists[user][0]) & set(before[user][0])) for user in before.keys() - buyers
        )

    assert kept(steadied) > kept(plain)
    assert all(steadied[user][0] == plain[user][0] for user in buyers)


@pytest.mark.parametrize("setup", ["", "full_training_share = 0"], ids=["continued", "in full"])
def test_lists_follow_the_earlier_ones_alike_in_one_part_or_several(
    feed, setup, tmp_path, monkeypatch
):
    configure(feed, f'candidates = ["item_knn"]\nmargin = 0.99\n{setup}')
    published(feed)
    whole = published(shutil.copytree(feed, tmp_path / "whole", symlinks=True), 2)
    monkeypatch.setattr(list_parts, "_PART_USERS", 20)
    assert published(feed, 2) == whole
    users = Serving(Lake.of(feed), "shop").lists().read("recommendations")["user_id"]
    assert users.is_sorted()


def test_a_live_event_that_the_export_dates_or_names_otherwise_has_not_gone():
    def events(*rows):
        rows = [
            (user, item, datetime(2024, 1, 1) + timedelta(days), 1.0) for user, item, days in rows
        ]
        return pl.DataFrame(rows, ["user_id", "item_id", "timestamp", "strength"], orient="row")

    then = events(("u", "a", 0), (None, "b", 0), ("v", "c", 0), ("w", "d", 0))
    changes = Changes.between(
        then, events(("u", "a", 1), ("x", "b", 0), ("x", "c", 0), ("w", "d", 0))
    )
    assert (len(changes.lost), changes.gone["item_id"].to_list()) == (3, ["c"])


@pytest.mark.parametrize(
    "setup",
    ["", 'candidates = ["winnow"]', "[datasets.shop.rules]\nat_most = { category = 15 }"],
    ids=["blend", "winnow", "with rules"],
)
def test_a_guests_order_alone_leaves_every_list_as_it_was(feed, setup):
    configure(feed, setup)
    before = published(feed)
    drop(feed, "late.csv", day(1).tail(1).with_columns(user_id=None))
    assert published(feed) == before
