"""`gc` and `forget`."""

import polars as pl
import pytest

from tests.feeds import champion, day, drop, retrain, served
from tests.shops import rows_of
from winnowrec.assets.stages import ingest
from winnowrec.data_lake.store import Lake
from winnowrec.pipelines import api

TABLES = ("runs", "metrics", "trial_metrics", "rankings", "promotions", "answers", "interactions")


def traces(folder, user):
    """The lake's files that hold the id."""
    found = []
    for path in (path for path in Lake.of(folder).root.rglob("*") if path.is_file()):
        content = path.read_bytes()
        if path.suffix == ".parquet":
            content = pl.read_parquet(content).select(pl.col(pl.String)).write_csv().encode()
        found += [path] if user.encode() in content else []
    return found


def test_gc_frees_only_what_nothing_needs_and_only_once_approved(feed):
    first, lake = champion(feed), Lake.of(feed)
    for number in (2, 3):
        api.run("shop", models=["popularity"], folder=feed)
        drop(feed, f"day-{number}.csv", day(number))
        retrain(feed)
    api.search("shop", user="u1", folder=feed).answer()
    own = [lake.root / "mine.txt", lake.root / "stages" / "items" / "mine.txt"]
    for path in own:
        path.touch()
    before = [served(feed), *(rows_of(feed, f"FROM {table} ORDER BY ALL") for table in TABLES)]
    files, shown = set(lake.root.rglob("*.parquet")), []
    assert api.gc(shown.append, folder=feed).is_empty()
    assert set(lake.root.rglob("*.parquet")) == files
    with lake.in_use(), pytest.raises(api.InputError, match="A run is using"):
        api.gc(folder=feed)
    assert api.gc(folder=feed).equals(shown[0])
    assert (len(lake.keys("lists")), all(path.exists() for path in own)) == (1, True)
    assert [
        served(feed),
        *(rows_of(feed, f"FROM {table} ORDER BY ALL") for table in TABLES),
    ] == before
    assert retrain(feed).computed == []
    assert len(api.recommend("shop", user="u1", model="popularity", folder=feed).items) == 10
    api.rollback("shop", folder=feed)
    assert api.rollback("shop", folder=feed) == first


@pytest.mark.parametrize("verb", ["add", "export"])
def test_gc_waits_for_a_command_that_is_building(feed, monkeypatch, verb):
    stage, refusals = ingest.interactions, []

    def with_gc_meanwhile(chain):
        with pytest.raises(api.InputError, match="A run is using") as refusal:
            api.gc(folder=feed)
        refusals.append(refusal)
        return stage(chain)

    monkeypatch.setattr(ingest, "interactions", with_gc_meanwhile)
    if verb == "add":
        api.add("other", interactions=feed / "feed", folder=feed)
    else:
        api.export("shop", feed / "out", folder=feed)
    assert refusals


def test_forget_leaves_no_trace_and_keeps_the_person_out(feed):
    person = "jo@example.org"
    for number in (2, 3):
        drop(
            feed,
            f"day-{number}.csv",
            day(number).with_columns(pl.col("user_id").replace("u7", person)),
        )
        api.run(
            "shop", select=["recommendations", "user_neighbours"], models=["lightgcn"], folder=feed
        )
    search = api.search("shop", user=person, folder=feed)
    search.answer(liked=search.shown["item_id"][:1])
    others = [row for row in served(feed) if row[1] != person]
    assert len(traces(feed, person)) > 10
    erased = api.forget("shop", person, folder=feed)
    assert (erased.searches, traces(feed, person), served(feed)) == (1, [], others)
    assert len(api.recommend("shop", user="u1", folder=feed).items) == 10
    assert "champion" in retrain(feed).computed
    assert traces(feed, person) == []


def test_forget_leaves_another_datasets_user_of_that_id(feed):
    day(9, 1000).write_csv(feed / "other.csv")
    api.add("other", interactions=feed / "other.csv", folder=feed)
    api.forget("shop", "u7", folder=feed)
    assert rows_of(feed, "SELECT DISTINCT dataset FROM interactions WHERE user_id = 'u7'") == [
        ("other",)
    ]
