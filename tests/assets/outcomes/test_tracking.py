"""The record of outcomes, as a shop's days go by."""

import re
from datetime import datetime, timedelta

import polars as pl
import pytest

from tests.feeds import A_DAY, champion, configure, day, drop, retrain, write_items
from tests.shops import rows_of
from winnowrec.assets.cache.context import RunContext
from winnowrec.assets.outcomes import tracking
from winnowrec.assets.retraining import publishing
from winnowrec.data_lake.storage.store import Lake
from winnowrec.pipelines import api


@pytest.fixture
def folder(cheap_feed):
    return cheap_feed


def publish(folder, days=None):
    """A retraining with these days' files, without Dagster's seconds."""
    for number, rows in (days or {}).items():
        drop(folder, f"day-{number}.csv", rows)
    publishing.recommendations(context := RunContext(folder, "shop"))
    tracking.track(context)


def lists_now(folder, table="recommendations"):
    return set(rows_of(folder, f"SELECT user_id, item_id FROM {table}"))


def recall(lists, *days):
    bought = pl.concat(days).group_by("user_id").agg(pl.col("item_id").unique()).rows()
    listed = {user for user, _ in lists}
    shares = [
        sum((u, i) in lists for i in items) / len(items) for u, items in bought if u in listed
    ]
    return pytest.approx(sum(shares) / len(shares))


def recalls(folder, column="recall"):
    query = f"SELECT run_id, {column} FROM outcomes WHERE rival = 'most_ordered' AND run_id NOTNULL"
    return dict(rows_of(folder, query))


@pytest.mark.slow
def test_a_retraining_measures_the_lists_before_it_and_the_report_leads_with_that(folder):
    html = api.report(folder=folder).read_text()
    assert "No customer who has a list has ordered since 2024-01-02 00:06" in html
    assert f"The champion is item_knn ({champion(folder)})" in html
    assert "under an hour ago" in html
    assert "<td>promoted</td>" in html

    first, lists, new = (
        champion(folder),
        lists_now(folder),
        lists_now(folder, "recommendations_new"),
    )
    drop(folder, "day-2.csv", day(2))
    retrain(folder)

    assert recalls(folder) == {first: recall(lists, day(2))}
    never_had = day(2).join(pl.concat([day(0, 3 * A_DAY), day(1)]), ["user_id", "item_id"], "anti")
    pooled = "SELECT recall FROM outcomes WHERE kind = 'new' AND run_id ISNULL"
    assert rows_of(folder, pooled) == [(recall(new, never_had),)]
    assert (
        lists_now(folder, f"past_recommendations WHERE run_id = '{first}' AND kind = 'new'") == new
    )
    html = api.report(folder=folder).read_text()
    assert re.findall("<h3>(.+)</h3>", html) == [
        "Lists against later orders",
        "Serving",
        "Exposure",
    ]
    assert f"held {recalls(folder)[first]:.1%} of what they bought, and their own most" in html
    assert "not a measured uplift" in html


@pytest.mark.slow
def test_late_and_replaced_files_count_for_the_lists_of_their_day_and_reach_no_rival(folder):
    first, lists = champion(folder), lists_now(folder)
    publish(folder, {3: day(3)})
    second, later_lists = champion(folder), lists_now(folder)
    # It makes i199 the best-seller, and everyone's most ordered.
    craze = day(2).with_columns(item_id=pl.lit("i199")).unique("user_id", maintain_order=True)
    late = pl.concat([day(2), craze])
    fourth = pl.concat([day(4), craze.with_columns(pl.col("timestamp") + timedelta(days=2))])
    publish(folder, {2: late, 4: fourth})
    assert recalls(folder) == {
        first: recall(lists, late, day(3)),
        second: recall(later_lists, fourth),
    }
    ranks = "SELECT DISTINCT recent_bestsellers_rank FROM later_sales WHERE item_id = 'i199'"
    assert rows_of(folder, f"{ranks} AND kind = 'for_you'") == [(None,)]
    assert rows_of(folder, "SELECT item_id FROM bestsellers WHERE rank = 1") == [("i199",)]

    publish(folder, {3: day(3).tail(-20)})
    assert recalls(folder)[first] == recall(lists, late, day(3).tail(-20))


def test_known_orders_are_not_later_ones_when_their_times_are_mended_or_stray(folder):
    ordered = day(2).with_columns(order_id="order of " + pl.col("user_id"))
    stray = day(2).head(1).with_columns(timestamp=datetime(2099, 1, 1), order_id=pl.lit("stray"))
    publish(folder, {2: pl.concat([ordered, stray])})
    second, lists = champion(folder), lists_now(folder)
    mended = ordered.with_columns(pl.col("timestamp") + timedelta(hours=2))
    third = day(3).with_columns(order_id="next of " + pl.col("user_id"))
    publish(folder, {2: pl.concat([mended, stray]), 3: third})
    assert recalls(folder)[second] == recall(lists, day(3))


def test_new_stock_and_a_rollback_stay_with_their_champion(folder):
    first = champion(folder)
    gone = [item for (item,) in rows_of(folder, "SELECT item_id FROM bestsellers WHERE rank < 9")]
    write_items(folder, unavailable=gone)
    publish(folder)
    restocked = lists_now(folder)
    out = "SELECT item_id, lists FROM exposure WHERE NOT is_available"
    assert dict(rows_of(folder, out)) == dict.fromkeys(gone, 0)
    publish(folder, {2: day(2)})
    assert recalls(folder) == {first: recall(restocked, day(2))}
    second = champion(folder)
    api.rollback("shop", folder=folder)
    restored = lists_now(folder)
    publish(folder, {3: day(3)})

    history = "SELECT run_id, replaced_at ISNULL FROM publications ORDER BY publication"
    assert rows_of(folder, history) == [
        *((run, False) for run in (first, first, second, first)), (champion(folder), True)
    ]  # fmt: skip
    assert list(recalls(folder)) == [first]
    hits = "later_sales WHERE kind = 'for_you' AND publication = 4 AND rank NOTNULL"
    assert lists_now(folder, hits) == restored & set(day(3).select("user_id", "item_id").rows())
    rivals = "SELECT DISTINCT recent_bestsellers_rank, most_ordered_rank FROM later_sales"
    assert rows_of(folder, f"{rivals} WHERE item_id IN {tuple(gone)}") == [(None, None)]


def test_exposure_has_each_items_lists_and_sales(folder):
    before = lists_now(folder)
    publish(folder, {2: day(2)})
    sold = [
        set(rows.filter(item_id="i10")["user_id"]) for rows in (day(0, 3 * A_DAY), day(1), day(2))
    ]
    buyers = sold[-1] & {user for user, _ in before}
    found = api.sql("FROM exposure", folder=folder)
    assert found.filter(item_id="i10")["lists", "sales", "later_sales", "later_sales_listed"].row(
        0
    ) == (
        sum(item == "i10" for _, item in lists_now(folder)),
        sum(map(len, sold)),
        len(buyers),
        sum((user, "i10") in before for user in buyers),
    )
    assert found["share_of_lists", "share_of_sales"].sum().row(0) == pytest.approx((1, 1))


@pytest.mark.slow
def test_old_lists_go_and_their_figures_stay_until_the_limit(folder, monkeypatch):
    limits = {"ARCHIVED_TERMS": 2, "RECORDED_TERMS": 4, "PUBLICATIONS_IN_A_TERM": 2}
    for name, limit in limits.items():
        monkeypatch.setattr(tracking, name, limit)
    expected = {}
    for number in range(2, 6):
        expected[champion(folder)] = recall(lists_now(folder), day(number))
        publish(folder, {number: day(number)})
    for item in ("i1", "i2", "i3"):
        write_items(folder, unavailable=[item])
        publish(folder)
    api.gc(folder=folder)

    assert recalls(folder) == dict(list(expected.items())[1:])
    kept = "SELECT DISTINCT publication FROM past_recommendations ORDER BY 1"
    assert rows_of(folder, kept) == [(4,), (5,), (8,)]
    counts = [len(Lake.of(folder).keys(stage)) for stage in ("archive", "outcomes", "lists")]
    assert counts == [3, 1, 1]


def test_figures_outlast_an_export_that_has_only_the_last_days(folder):
    configure(folder, "most_lost_share = 0.99")
    first, lists = champion(folder), lists_now(folder)
    publish(folder, {2: day(2), 3: day(3)})
    for number in range(3):
        (folder / "feed" / f"day-{number}.csv").unlink()
    publish(folder, {4: day(4), 5: day(5)})
    assert recalls(folder)[first] == recall(lists, day(2), day(3))


def test_lists_that_a_kill_left_unarchived_survive_gc_and_are_measured(folder):
    drop(folder, "day-2.csv", day(2))
    publishing.recommendations(RunContext(folder, "shop"))
    second, lists = champion(folder), lists_now(folder)
    drop(folder, "day-3.csv", day(3))
    publishing.recommendations(RunContext(folder, "shop"))
    api.gc(folder=folder)
    publish(folder)
    assert recalls(folder)[second] == recall(lists, day(3))


def test_damage_to_one_record_is_made_good_from_the_other(folder):
    publish(folder, {2: day(2)})
    [(first, expected)], lake = recalls(folder).items(), Lake.of(folder)
    for stage, table in (("outcomes", "later_sales"), ("archive", "rivals")):
        for path in lake.root.glob(f"stages/{stage}/*/{table}.parquet"):
            path.write_bytes(b"")
        api.gc(folder=folder)
        publish(folder, {3: day(3)} if stage == "archive" else {})
        assert recalls(folder)[first] == pytest.approx(expected)
    assert len(recalls(folder)) == 2


def test_a_forgotten_person_leaves_the_past_lists_and_the_figures(folder, monkeypatch):
    monkeypatch.setattr(tracking, "ARCHIVED_TERMS", 1)
    first, lists, person = champion(folder), lists_now(folder), day(2)["user_id"][0]
    publish(folder, {2: day(2)})
    api.forget("shop", person, folder=folder)
    others = recall(lists, day(2).filter(pl.col("user_id") != person))
    for _ in range(2):
        assert rows_of(folder, f"FROM past_recommendations WHERE user_id = '{person}'") == []
        assert recalls(folder)[first] == others
        publish(folder, {3: day(3)})
