"""Which files are read, and what stops a publication."""

import gzip

import polars as pl
import pytest

from tests.feeds import ITEMS, champion, configure, day, decisions, drop, retrain, served, shuffled
from tests.shops import rows_of
from winnowrec.assets.cache.context import RunContext
from winnowrec.assets.ingest import ingestion
from winnowrec.data_lake.records.serving import Serving
from winnowrec.data_lake.storage.store import Lake
from winnowrec.pipelines import api

ROWS = "SELECT interactions FROM datasets"
WHOLE = pl.concat([day(0, 1200), day(1)])


def set_aside(folder, **overrides):
    context = RunContext(folder, "shop", overrides)
    return {drop.file: drop.fault for drop in ingestion.set_aside_files(context)}


def add_again(folder, interactions="feed", **options):
    files = {"interactions": folder / interactions, "items": folder / "items.csv"}
    return api.add("shop", **files, folder=folder, **options)


def pairs(rows):
    return len(rows.unique(["user_id", "item_id"]))


def respelt(rows):
    return rows.with_columns(item_id="x" + pl.col("item_id"))


def without_times(rows, count):
    return rows.with_columns(pl.when(pl.int_range(pl.len()) >= count).then("timestamp"))


def csv(rows):
    return rows.write_csv().encode()


@pytest.fixture
def snapshot(feed):
    """The same rows and champion, from one file."""
    WHOLE.write_csv(feed / "all.csv")
    add_again(feed, "all.csv")
    return feed


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv.gz", gzip.compress(csv(day(2)))[:-500], "cut off"),
        ("a.csv", csv(day(2))[:-30], "middle of a row"),
        ("a.csv", b"user_id,item_id,timestamp\n", "no rows"),
        ("a.csv", csv(respelt(day(2))), "0% of its new rows"),
        ("a.csv", csv(without_times(day(2), 10)), "timestamp, and 10 of its rows have none"),
        ("a.csv", csv(day(2).rename({"timestamp": "when"})), "lost the column timestamp.*when"),
        ("a.csv", csv(day(2).with_columns(split=pl.lit("test"))), "earlier files have no split"),
        ("day-1.csv", csv(day(1)[:20]), "20 rows"),
    ],
    ids=["gzip", "mid-row", "empty", "ids", "some times", "no times", "split", "overwritten"],
)
def test_a_bad_drop_fails_one_run_and_changes_nothing(feed, name, content, message):
    before = served(feed), rows_of(feed, ROWS)
    (feed / "feed" / name).write_bytes(content)
    with pytest.raises(api.InputError, match=f"{name} is set aside.*{message}"):
        retrain(feed)
    assert retrain(feed).computed == []
    assert (served(feed), rows_of(feed, ROWS)) == before
    assert rows_of(feed, "SELECT file FROM drops WHERE fault IS NOT NULL") == [(name,)]


def test_no_volume_sets_a_file_aside(feed):
    sizes = [6000, 6000, 6000, 400, 400, 20, 400, 9000]
    for number, size in enumerate(sizes, 2):
        drop(feed, f"day-{number}.csv", day(number, size))
        assert set_aside(feed) == {}
    drop(feed, "day-9.csv", day(10, 100))  # the name is used again, for new rows
    assert set_aside(feed) == {}


def test_a_renamed_or_compressed_history_changes_nothing(feed):
    before, history = served(feed), feed / "feed" / "day-0.csv"
    (feed / "feed" / "old.csv.gz").write_bytes(gzip.compress(history.read_bytes()))
    history.unlink()
    assert "champion" not in retrain(feed).computed
    assert served(feed) == before
    assert rows_of(feed, "SELECT reason FROM promotions WHERE gate = 'data'") == [
        ("It has the rows of day-0.csv.",)
    ]


@pytest.mark.parametrize(
    "lose",
    [
        lambda rows: rows.rename({"rating": "score"}),
        lambda rows: rows.drop("rating"),
        lambda rows: rows.with_columns(rating=None),
    ],
    ids=["renamed", "dropped", "emptied"],
)
def test_a_file_that_loses_its_ratings_is_set_aside_though_other_kinds_have_none(feed, lose):
    drop(feed, "reviews-2.csv", day(2).with_columns(rating=5))
    drop(feed, "day-3.csv", day(3))
    assert set_aside(feed) == {}
    drop(feed, "reviews-4.csv", lose(day(4).with_columns(rating=1)))
    assert "lost the column rating" in set_aside(feed)["reviews-4.csv"]


def test_an_items_file_may_change_as_long_as_it_keeps_its_columns_and_what_sells(feed):
    items = pl.read_csv((feed / "items.csv").read_bytes()).with_columns(title="a " + pl.nth(0))
    for table, words in [
        (items, None),
        (items.rename({"available": "stock_qty"}), "lost the column available"),
        (pl.concat([items[:5], respelt(items[5:])]), "lacks 295 of the 300 ids"),
        (pl.concat([respelt(items[:60]), items[60:]]), "spelt another way"),
        (items[:100], "may be cut"),
        (items[40:], None),
        (pl.concat([items[: ITEMS + 11], respelt(items)]), None),
    ]:
        table.write_csv(feed / "items.csv")
        fault = set_aside(feed).get("items.csv")
        assert words in fault if words else fault is None


def test_new_ids_in_both_files_bear_each_other_out(feed):
    respelt(pl.read_csv((feed / "items.csv").read_bytes())).write_csv(feed / "items.csv")
    assert list(set_aside(feed)) == ["items.csv"]
    drop(feed, "day-2.csv", respelt(day(2)))
    assert set_aside(feed) == {}
    assert Serving(Lake.of(feed), "shop").state().decisions[-1].reason.startswith("It is checked")


@pytest.mark.parametrize("place", ["feed", "all.csv"])
def test_without_an_items_file_two_later_files_bear_new_ids_out(feed, place):
    WHOLE.write_csv(feed / "all.csv")
    api.add("shop", interactions=feed / place, folder=feed)
    counts, rows = [], WHOLE
    for number in (2, 3, 4):
        drop(feed, f"day-{number}.csv", respelt(day(number)))
        (rows := pl.concat([rows, respelt(day(number))])).write_csv(feed / "all.csv")
        counts.append(len(set_aside(feed)))
    assert counts == ([1, 2, 0] if place == "feed" else [1, 1, 0])


def test_one_off_settings_do_not_sway_a_verdict(feed):
    drop(feed, "day-2.csv", shuffled(day(2)))
    assert list(set_aside(feed, least_gain_share=0)) == ["day-2.csv"]
    configure(feed, "least_gain_share = 0")
    assert set_aside(feed) == {}


@pytest.mark.slow
def test_a_refused_command_changes_nothing(snapshot):
    state = Serving(Lake.of(snapshot), "shop")
    day(5, 100).write_csv(snapshot / "sample.csv")
    before = state.state()
    with pytest.raises(api.InputError, match="50-core"):
        add_again(snapshot, "sample.csv", core=50)
    assert state.state() == before
    without_times(WHOLE, 100).write_csv(snapshot / "all.csv")
    assert list(set_aside(snapshot)) == ["all.csv"]
    before = state.state()
    with pytest.raises(api.InputError, match=r"all\.csv: The split 'user-time' needs a timestamp"):
        api.accept("shop", ["all.csv"], folder=snapshot)
    assert state.state() == before
    (longer := pl.concat([WHOLE, day(2)])).write_csv(snapshot / "all.csv")
    retrain(snapshot)
    assert rows_of(snapshot, ROWS) == [(pairs(longer),)]


@pytest.mark.parametrize("remedy", ["accept", "add"])
@pytest.mark.slow
def test_a_trimmed_file_gives_no_result_until_an_operator_lets_it_in(snapshot, remedy):
    before = served(snapshot)
    WHOLE[:600].write_csv(snapshot / "all.csv")
    for options in ({}, {"models": ["popularity"]}):
        with pytest.raises(api.InputError, match=r"all\.csv is set aside.*600 rows"):
            api.run("shop", folder=snapshot, **options)
    with pytest.raises(api.InputError, match="files as they are"):
        api.export("shop", snapshot / "out", folder=snapshot)
    assert (served(snapshot), rows_of(snapshot, "FROM metrics")) == (before, [])
    if remedy == "add":
        assert add_again(snapshot, "all.csv").summary["interactions"] == pairs(WHOLE[:600])
    else:
        api.accept("shop", ["all.csv"], folder=snapshot)
    retrain(snapshot)
    assert rows_of(snapshot, ROWS) == [(pairs(WHOLE[:600]),)]
    assert {row[1] for row in served(snapshot)} == set(WHOLE[:600]["user_id"])


def test_an_export_of_the_last_days_may_move_on(snapshot):
    (moved := pl.concat([WHOLE[400:], day(2), day(3)])).write_csv(snapshot / "all.csv")
    retrain(snapshot)
    assert rows_of(snapshot, ROWS) == [(pairs(moved),)]


@pytest.mark.slow
def test_a_lost_history_is_not_published_until_an_operator_accepts_it(feed):
    before, first = served(feed), champion(feed)
    with pytest.raises(api.InputError, match="lost nothing"):
        api.accept("shop", folder=feed)
    (feed / "feed" / "day-0.csv").unlink()
    for _ in range(2):
        with pytest.raises(api.InputError, match=f"lost .* of {pairs(WHOLE):,} rows"):
            retrain(feed)
    assert served(feed) == before
    api.accept("shop", folder=feed)
    drop(feed, "day-2.csv", day(2, 50))
    retrain(feed)
    assert (champion(feed) != first, decisions(feed, "operator")) == (True, [("shop", "accepted")])
    api.rollback("shop", folder=feed)
    assert served(feed) == before


def test_an_accepted_file_that_can_no_longer_be_read_stops_every_run(feed):
    before = served(feed)
    configure(feed, '[datasets.shop.columns]\nrating = "stars"')
    for _ in range(2):
        with pytest.raises(api.InputError, match="no column 'stars'"):
            retrain(feed)
    assert (served(feed), rows_of(feed, "SELECT count(fault) FROM drops")) == (before, [(0,)])


def test_an_export_of_the_last_days_may_shrink_as_a_busy_day_ages_out(snapshot):
    pl.concat([day(1), day(2)]).write_csv(snapshot / "all.csv")
    assert set_aside(snapshot) == {}
    with pytest.raises(api.InputError, match="Nothing is published"):
        retrain(snapshot)


@pytest.mark.slow
def test_a_damaged_stand_in_is_named_and_an_operator_can_go_on_without_it(snapshot):
    WHOLE[::2].write_csv(snapshot / "all.csv")
    assert list(set_aside(snapshot)) == ["all.csv"]
    lake = Lake.of(snapshot)
    [old] = [f for f in Serving(lake, "shop").state().admitted_files() if f.file == "all.csv"]
    lake.get("drop", old.key).table_path("rows").write_bytes(b"damaged")
    for _ in range(2):
        with pytest.raises(api.InputError, match="copy of the file before it is damaged"):
            retrain(snapshot)
    api.accept("shop", ["all.csv"], folder=snapshot)
    retrain(snapshot)
    assert rows_of(snapshot, ROWS) == [(pairs(WHOLE[::2]),)]
