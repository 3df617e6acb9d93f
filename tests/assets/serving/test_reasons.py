"""What events say, in words."""

from datetime import datetime, timedelta

import polars as pl
import pytest

from winnowrec.assets.serving.reasons import Reasons, span
from winnowrec.assets.serving.sales import Sales
from winnowrec.data_lake.records.list_kinds import Kind
from winnowrec.data_lake.storage.store import Artifact

NOW = datetime(2024, 6, 1)


@pytest.fixture
def sales_of(tmp_path):
    def build(rows, now=NOW):
        """Each row is a user, an item, how many days ago, and a strength if it is not 1."""
        events = pl.DataFrame(
            [
                (user, item, now - timedelta(ago), float((*more, 1)[0]))
                for user, item, ago, *more in rows
            ],
            ["user_id", "item_id", "timestamp", "strength"],
            orient="row",
        ).with_columns(is_positive=pl.col("strength") > 0)
        events.write_parquet(tmp_path / "events.parquet")
        rules = {"split_method": "time", "like_threshold": None}
        return Sales(Artifact("interactions", "key", tmp_path, {}, rules))

    return build


def daily(item, early, late, days=70):
    """So many buyers a day before the last week, and in it."""
    return [(f"u{n}", item, ago) for ago in range(days) for n in range(late if ago < 7 else early)]


@pytest.mark.parametrize(
    ("days", "words"),
    [(1, "day"), (3, "3 days"), (7, "week"), (10, "10 days"), (20, "3 weeks"), (28, "4 weeks"),
     (31, "month"), (45, "6 weeks"), (90, "3 months")],
)  # fmt: skip
def test_a_gap_is_told_in_a_fitting_unit(days, words):
    assert span(days) == words


def test_a_habit_is_three_regular_purchases_that_have_not_stopped(sales_of):
    bought = {
        "coffee": (0, 0.01, 20, 41, 63),
        "twice": (0, 21),
        "erratic": (0, 1, 200),
        "given up": (300, 307, 314),
    }
    rows = [("u", item, ago + 0.5) for item, days in bought.items() for ago in days]
    rows += [("u", "viewed", ago, 0.1) for ago in (1, 8, 15)] + [("v", "twice", 42)]
    assert sales_of(rows).habits(pl.Series(["u", "v"])).rows() == [("u", "coffee", 21)]


def test_selling_fast_is_a_clear_rise_over_an_items_own_rate(sales_of):
    rows = daily("steady", 30, 30) + daily("rising", 1, 5) + daily("slightly", 20, 28)
    rows += daily("launched", 5, 5, days=10) + daily("brand new", 0, 5)
    rows += [(f"u{n}", "by chance", ago) for n, ago in enumerate([*range(5), *range(7, 70, 4)])]
    assert sales_of(rows).selling_fast == {"rising"}


def test_a_rise_or_fall_of_the_whole_shop_makes_nothing_sell_fast(sales_of):
    assert sales_of(daily("a", 5, 20) + daily("b", 3, 12)).selling_fast == set()
    assert sales_of(daily("steady", 5, 5) + daily("b", 50, 1)).selling_fast == set()


def test_positions_are_no_times(sales_of):
    sales = sales_of(daily("steady", 30, 30) + daily("rising", 1, 5), now=datetime(1970, 4, 1))
    assert not sales.selling_fast
    assert sales.recent().is_empty()
    assert sales.habits(pl.Series(["u0"])).is_empty()


def test_best_sellers_are_those_of_the_last_four_weeks(sales_of):
    rows = daily("now", 50, 50, days=20) + [(f"u{n}", "once", 100) for n in range(5000)]
    assert sales_of(rows).recent().rows() == [("now", 1000)]


def test_the_most_personal_reason_is_given(sales_of):
    mine = [("me", "tea", ago) for ago in (3, 24, 45)] + [("me", "pot", 9), ("me", "jug", 9, 0.1)]
    sales = sales_of(mine + daily("steady", 30, 30) + daily("rising", 1, 5) + daily("tea", 1, 5))
    rows = sales.log.read("events").unique(["user_id", "item_id"])
    reasons = Reasons(sales, rows, {"pot": "Teapot", "jug": "Jug"})

    def said(item, *because, kind=Kind.FOR_YOU):
        one = reasons.of(kind, "me", item, because, {"tea": True, "pot": True, "jug": False})
        row = {kind.owner: "me", "item_id": item, "cause": (because or [""])[-1]}
        assert reasons.of_table(kind, pl.DataFrame([row])).to_list() == [one]
        return one

    assert said("tea", "pot") == "you buy this about every 3 weeks"
    assert said("rising", "pot") == "selling fast"
    assert (said("pot"), said("jug")) == ("you have had this before", "you looked at this")
    assert said("cup", "tea", "pot") == "because you liked Teapot"
    assert said("cup", "jug") == "because you looked at Jug"
    assert said("cup", "pot", kind=Kind.TOGETHER) == "goes with Teapot"
    assert said("cup") is None
