"""Small invented files, each of one way in which shops' data comes. Most have 8 users with 6 of
12 items each."""

import shlex
import shutil
from datetime import datetime
from pathlib import Path

import pytest
from typer.testing import CliRunner

from tests.shops import rows_of
from winnowrec.data_lake.storage.current import Current
from winnowrec.data_lake.storage.store import Lake
from winnowrec.pipelines import api
from winnowrec.pipelines.cli import app

COUNTS = """SELECT count(DISTINCT user_id), count(DISTINCT item_id), count(*),
    count(*) FILTER (is_positive) FROM interactions"""
TITLES = "SELECT count(title) FROM items WHERE has_interactions"
SPLIT = "SELECT split_method FROM datasets"
THRESHOLD = "SELECT like_threshold FROM datasets"
FIRST = "SELECT min(timestamp) FROM events"
TESTED = "FROM interactions WHERE split = 'test'"
CATEGORIES = "SELECT name, count(*) FROM (SELECT unnest(categories) AS name FROM items) GROUP BY 1 ORDER BY 1"
BOTH = "--interactions orders.csv --items products.csv"
ORDERS, RATINGS, EVENTS = (f"--interactions {name}.csv" for name in ("orders", "ratings", "events"))
FEED = "--interactions feed"


@pytest.fixture
def add(tmp_path, monkeypatch):
    def added(case, options):
        shutil.copytree(Path(__file__).with_name("files") / case, tmp_path, dirs_exist_ok=True)
        monkeypatch.chdir(tmp_path)
        arguments = ["add", "shop", *shlex.split(options)]
        return CliRunner().invoke(app, arguments, catch_exceptions=False).output

    return added


@pytest.mark.parametrize(
    ("case", "options", "likes", "query", "expected"),
    [
        ("variant-rows", BOTH, 48, "SELECT count(title), count(categories[1]) FROM items", [(12, 12)]),
        ("float-ids", FEED, 48, "SELECT max(user_id) FROM events", [("108",)]),
        ("half-matched-ids", BOTH, 48, "SELECT count(*), count(title) FROM items", [(12, 12)]),
        ("no-header", "--interactions ratings.data", 32, SPLIT, [("user-time",)]),
        ("no-header", "--interactions ratings.data --columns user_id,item_id,rating,", 32, SPLIT, [("random",)]),
        ("null-word-user", ORDERS, 48, "SELECT count(*) FROM events WHERE user_id IS NULL", [(9,)]),
        ("returns", ORDERS, 40, f"SELECT count(*), bool_and(is_positive) {TESTED}", [(8, True)]),
        ("event-types", EVENTS, 32, "SELECT DISTINCT event FROM events WHERE is_positive", [("purchase",)]),
        ("event-types", f"{EVENTS} --event impression=0.1", 40, f"SELECT count(*) {TESTED}", [(8,)]),
        ("later-view-erases-purchase", EVENTS, 48, "SELECT min(rating) FROM interactions", [(5,)]),
        ("blank-erases-dislike", EVENTS, 32, "SELECT count(rating) FROM interactions", [(48,)]),
        ("unrated-zero", RATINGS, 40, "SELECT min(rating) FROM interactions", [(3,)]),
        ("unrated-zero", f"{RATINGS} --set like_threshold=3", 24, THRESHOLD, [(3,)]),
        ("unrated-minus-one", RATINGS, 40, "SELECT min(rating) FROM interactions", [(3,)]),
        ("one-odd-rating", RATINGS, 40, THRESHOLD, [(4,)]),
        ("signed-scale", RATINGS, 40, THRESHOLD, [(5,)]),
        ("comma-categories", BOTH, 48, CATEGORIES, [("Gifts", 9), ("Home", 6), ("Yard", 6)]),
        ("list-text-categories", BOTH, 48, CATEGORIES, [("Gifts", 6), ("Home", 6), ("Yard", 3)]),
        ("html-text", BOTH, 48, "SELECT min(title), min(description) FROM items", [("Anvil & lid", "Sturdy anvil")]),
        ("date-and-time", ORDERS, 48, f"SELECT hour(timestamp), count(*) {TESTED} GROUP BY 1", [(14, 8)]),
        ("wrong-time-column", ORDERS, 48, f"SELECT day(timestamp), count(*) {TESTED} GROUP BY 1", [(23, 8)]),
        ("digits-times", f"{RATINGS} --until 2024-12-31", 48, FIRST, [(datetime(2024, 3, 13, 9),)]),
        ("date-in-folder", FEED, 48, SPLIT, [("user-time",)]),
        ("guest-rows", ORDERS, 48, "SELECT count(*) FROM events WHERE user_id IS NULL", [(6,)]),
        ("itemless-events", EVENTS, 48, "SELECT count(*) FROM events", [(48,)]),
        ("id-per-file", "--interactions plays.csv --items bands.csv --map item_id=band_id", 48, TITLES, [(12,)]),
        ("id-per-file", f"{BOTH} --map 'item_id=Line sku' --map 'item_id=Variant sku'", 48, TITLES, [(12,)]),
        ("id-per-file", f"{BOTH} --map 'item_id=Line sku' --map 'items.item_id=Variant sku'", 48, TITLES, [(12,)]),
        ("counts-as-rating", "--interactions plays.csv", 48, "SELECT max(quantity), count(rating) FROM events", [(900, 0)]),
        ("us-dates-feed", FEED, 48, "SELECT max(timestamp) FROM events", [(datetime(2024, 4, 2, 9),)]),
        ("double-colon", "--interactions ratings.dat", 32, SPLIT, [("user-time",)]),
        ("typed-headers", "toy", 32, f"SELECT ({TITLES}), ({SPLIT})", [(12, "user-time")]),
        ("encodings", "--interactions orders-utf16.txt --items products-latin1.csv", 48, "SELECT min(title) FROM items", [("Anvil café",)]),
        ("nested-events", "--interactions events.jsonl", 48, "SELECT min(item_id) FROM events", [("501",)]),
        ("nested-events", "--interactions events.jsonl --map item_id=properties.product_id", 48, "SELECT max(item_id) FROM events", [("512",)]),
        ("backorder", BOTH, 48, TITLES, [(12,)]),
        ("weekday-times", RATINGS, 48, FIRST, [(datetime(2024, 3, 13, 17),)]),
        ("two-tables", "--interactions lines.csv --orders orders.csv", 48, SPLIT, [("user-time",)]),
    ],
)  # fmt: skip
def test_a_case_is_read_as_it_is_meant(add, tmp_path, case, options, likes, query, expected):
    add(case, options)
    assert rows_of(tmp_path, COUNTS) == [(8, 12, 48, likes)]
    assert rows_of(tmp_path, query) == expected


@pytest.mark.parametrize(
    ("case", "options", "words"),
    [
        ("guest-rows", ORDERS, "6 rows have no user"),
        ("itemless-events", EVENTS, "Left out 8 rows with no item"),
        ("returns", ORDERS, "8 rows are returns"),
        ("no-header", "--interactions ratings.data", "read as user_id, item_id, rating, timestamp"),
        ("unrated-zero", RATINGS, "A rating of 0 is taken for no rating"),
        ("event-types", EVENTS, "32 purchase (1, a target)"),
    ],
)
def test_add_says_what_it_understood(add, case, options, words):
    assert words in add(case, options)


@pytest.mark.parametrize(
    ("case", "options", "hint"),
    [
        ("no-header", "--interactions ratings.data --map user_id=1 --map item_id=2", "--columns"),
        ("no-header", "--interactions ratings.data --map user_id=1 --map item_id=11", "--columns"),
        ("two-tables", "--interactions lines.csv", "--orders FILE"),
        ("us-dates-feed", "--interactions feed/2024-04-02.csv", "--date-order"),
        (
            "nested-events",
            "--interactions events.jsonl --map item_id=properties",
            "properties.product_id",
        ),
    ],
)
def test_a_refusal_points_to_what_works(add, case, options, hint):
    with pytest.raises(api.InputError, match=hint):
        add(case, options)


@pytest.mark.parametrize(
    ("case", "items", "listed"),
    [
        ("variant-rows", "products.csv", 12),
        ("backorder", "products.csv", 11),
        ("backorder", "products-words.csv", 11),
    ],
)
def test_what_can_be_ordered_is_listed(add, tmp_path, case, items, listed):
    add(case, f"{ORDERS} --items {items}")
    offered = Current(Lake.of(tmp_path), "shop").artifacts()["items"].read("offered")["item_id"]
    assert (len(offered), "502" in offered) == (listed, listed == 12)


def test_a_later_file_takes_the_feeds_order_of_dates_and_costs_only_itself(add, tmp_path):
    add("us-dates-feed", FEED)
    before = Lake.of(tmp_path).keys("drop")
    (tmp_path / "feed" / "may.csv").write_text("user_id,item_id,timestamp\n101,503,5/1/2024\n")
    api.run("shop", select=["interactions"], folder=tmp_path)
    assert rows_of(tmp_path, "SELECT max(timestamp) FROM events") == [(datetime(2024, 5, 1),)]
    assert len(Lake.of(tmp_path).keys("drop")) == len(before) + 1 == 3


def test_quiet_days_are_all_accepted(add, tmp_path):
    add("quiet-days", f"{FEED} --set candidates=popularity")
    api.run("shop", select=["recommendations"], folder=tmp_path)
    shutil.copytree(tmp_path / "later", tmp_path / "feed", dirs_exist_ok=True)
    api.run("shop", select=["recommendations"], folder=tmp_path)
    assert rows_of(tmp_path, COUNTS) == [(63, 12, 378, 378)]
