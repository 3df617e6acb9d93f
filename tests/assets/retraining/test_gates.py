import gzip

import polars as pl
import pytest

from tests.feeds import (
    champion,
    configure,
    day,
    decisions,
    drop,
    retrain,
    served,
    shuffled,
    write_items,
)
from tests.shops import rows_of
from winnowrec.data_lake.gate.windows import with_window
from winnowrec.data_lake.sources.feeds import table_files
from winnowrec.pipelines import api

ROWS = "SELECT interactions FROM datasets"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv.gz", gzip.compress(day(2).write_csv().encode())[:-500], "cut off"),
        ("a.csv", day(2).write_csv().encode()[:-30], "middle of a row"),
        ("a.csv", b"user_id,item_id,timestamp\n", "no rows"),
        (
            "a.csv",
            day(2).with_columns(item_id="x" + pl.col("item_id")).write_csv().encode(),
            "0% of its new rows",
        ),
        ("day-1.csv", day(1)[:20].write_csv().encode(), "20 rows"),
    ],
    ids=["gzip", "mid-row", "empty", "other ids", "overwritten"],
)
def test_a_bad_drop_fails_one_run_and_changes_nothing(feed, name, content, message):
    before = served(feed), rows_of(feed, ROWS)
    (feed / "feed" / name).write_bytes(content)
    with pytest.raises(api.InputError, match=f"{name} is set aside.*{message}"):
        retrain(feed)
    assert retrain(feed).computed == []
    assert (served(feed), rows_of(feed, ROWS)) == before
    assert rows_of(feed, "SELECT file FROM drops WHERE fault IS NOT NULL") == [(name,)]


def test_one_command_accepts_a_drop_and_a_rollback_holds_until_new_rows_pass(feed):
    first, lists = champion(feed), served(feed)
    with pytest.raises(api.InputError, match="no earlier champion"):
        api.rollback("shop", folder=feed)
    path = drop(feed, "day-2.csv", day(2)[-50:])
    with pytest.raises(api.InputError, match="set aside"):
        retrain(feed)
    api.accept("shop", [str(path)], folder=feed)
    retrain(feed)
    assert champion(feed) != first
    assert api.rollback("shop", folder=feed) == first == champion(feed)
    assert served(feed) != lists  # the old model, for the latest users and without their rows
    assert rows_of(feed, "FROM recommendations JOIN interactions USING (user_id, item_id)") == []
    drop(feed, "day-3.csv", shuffled(day(3)))
    with pytest.raises(api.InputError, match="set aside"):
        retrain(feed)
    assert champion(feed) == first == api.recommend("shop", user="u1", folder=feed).run_id
    drop(feed, "day-4.csv", day(4))
    retrain(feed)
    assert champion(feed) != first
    assert [made for _, made in decisions(feed, "operator")] == ["accepted", "rolled back"]


def test_a_snapshot_replaces_the_rows_unless_it_is_cut_off(feed):
    whole = pl.concat([day(0, 1200), day(1), day(2)])
    whole.write_csv(feed / "all.csv")
    api.add("shop", interactions=feed / "all.csv", folder=feed)
    retrain(feed)
    before = served(feed), rows_of(feed, ROWS)
    whole[:1500].write_csv(feed / "all.csv")
    with pytest.raises(api.InputError, match="1,500 rows"):
        retrain(feed)
    assert (served(feed), rows_of(feed, ROWS)) == before
    pl.concat([whole[400:], day(3)]).write_csv(feed / "all.csv")
    retrain(feed)
    assert rows_of(feed, ROWS) == [
        (len(pl.concat([whole[400:], day(3)]).unique(["user_id", "item_id"])),)
    ]


@pytest.mark.parametrize("setting", ['candidates = ["popularity"]', "winnow.learning_rate = 1e30"])
def test_a_worse_candidate_leaves_the_champions_settings_serving(feed, setting):
    first = champion(feed)
    configure(feed, setting)
    retrain(feed)
    *others, last = decisions(feed, "model")[2:]
    assert (last, champion(feed)) == (("winnow (the champion's settings)", "kept"), first)
    assert [made for subject, made in others if "candidate" in subject] == ["rejected"]
    drop(feed, "day-2.csv", day(2))
    retrain(feed)
    assert decisions(feed, "model")[-1] == ("winnow (the champion's settings)", "promoted")


def test_other_settings_reach_the_lists_only_if_those_are_selected(feed):
    first = champion(feed)
    api.run("shop", settings={"epochs": 1}, folder=feed)
    assert champion(feed) == first
    retrain(feed, settings={"candidates": "lightgcn", "margin": 0.99})
    assert api.recommend("shop", user="u1", folder=feed).model == "lightgcn"


def test_availability_needs_no_training_and_only_listed_items_are_served(feed):
    top = "SELECT item_id FROM recommendations GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT 2"
    first, [(sold_out,), (withdrawn,)] = champion(feed), rows_of(feed, top)
    write_items(feed, unavailable=[sold_out])
    assert set(retrain(feed).computed) == {"raw_data", "items", "recommendations"}
    assert (champion(feed), sold_out in {row[3] for row in served(feed)}) == (first, False)
    write_items(feed, unlisted=[withdrawn])
    retrain(feed)
    items = {row[3] for row in served(feed)}
    assert (sold_out in items, withdrawn in items) == (True, False)


def test_repeats_are_served_only_where_allowed(feed):
    configure(feed, "allow_repeats = true")
    assert retrain(feed).computed == ["recommendations"]
    assert rows_of(feed, "FROM recommendations JOIN interactions USING (user_id, item_id)")


def test_the_window_is_the_newest_rows_if_they_hold_enough_known_users():
    rows = day(0, 1000).with_columns(is_positive=True).sort("user_id", "timestamp")
    found, method = with_window(rows, least_users=60)
    assert (method, found.sort("timestamp")["split"].to_list()) == (
        "time",
        ["train"] * 900 + ["valid"] * 100,
    )
    assert with_window(rows, 500)[1] == "user-time"
    assert with_window(rows.with_columns(timestamp=None), 1)[1] == "random"


def test_a_feed_is_its_finished_tables_in_number_order(tmp_path):
    for name in ("d10.csv", "d9.csv.gz", "d11.csv.part", ".d12.csv", "_SUCCESS", "notes.md"):
        (tmp_path / name).touch()
    assert (
        list(table_files(tmp_path, "."))
        == list(table_files(tmp_path, "d*"))
        == ["d9.csv.gz", "d10.csv"]
    )


def test_an_accepted_file_that_can_no_longer_be_read_stops_every_run(feed):
    before = served(feed)
    configure(feed, '[datasets.shop.columns]\nrating = "stars"')
    for _ in range(2):
        with pytest.raises(api.InputError, match="no column 'stars'"):
            retrain(feed)
    assert (served(feed), rows_of(feed, "SELECT count(fault) FROM drops")) == (before, [(0,)])
