"""`gc` and `forget`."""

import time

import duckdb
import polars as pl
import pytest
from fastapi.testclient import TestClient

from tests.feeds import champion, configure, day, drop, retrain, served
from tests.shops import rows_of
from winnowrec.assets.ingest import ingestion
from winnowrec.data_lake.sql import catalog
from winnowrec.data_lake.storage.store import Lake
from winnowrec.pipelines import api
from winnowrec.pipelines.service.app import build_app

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


@pytest.mark.slow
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


@pytest.mark.slow
def test_a_retraining_clears_what_it_supersedes_but_not_what_is_read_or_anothers(feed):
    lake, first = Lake.of(feed), served(feed)
    day(9, 1000).write_csv(feed / "other.csv")
    api.add("other", interactions=feed / "other.csv", folder=feed)
    others = [part for part in lake.artifacts("drop") if part.made_for == "other"]
    search = api.search("shop", user="u1", folder=feed)
    with duckdb.connect(catalog.publish(lake), read_only=True) as shell:
        for number in (2, 3, 4):
            drop(feed, f"day-{number}.csv", day(number))
            retrain(feed)
        assert shell.sql("FROM recommendations ORDER BY ALL").fetchall() == first
    assert [part.folder.exists() for part in others] == [True]
    search.answer(liked=search.shown["item_id"][:1])
    assert (len(search.liked), len(search.shown)) == (1, 10)
    kept = {stage: len(lake.keys(stage)) for stage in ("candidate", "window", "lists", "champion")}
    assert kept == {"candidate": 3, "window": 1, "lists": 2, "champion": 4}
    assert retrain(feed).computed == []


@pytest.mark.parametrize("verb", ["add", "export"])
def test_gc_waits_for_a_command_that_is_building(feed, monkeypatch, verb):
    stage, refusals = ingestion.interactions, []

    def with_gc_meanwhile(context):
        with pytest.raises(api.InputError, match="A run is using") as refusal:
            api.gc(folder=feed)
        refusals.append(refusal)
        return stage(context)

    monkeypatch.setattr(ingestion, "interactions", with_gc_meanwhile)
    if verb == "add":
        api.add("other", interactions=feed / "feed", folder=feed)
    else:
        api.export("shop", feed / "out", folder=feed)
    assert refusals


def test_forget_leaves_no_trace_and_keeps_the_person_out(feed):
    person = "jo@example.org"
    for number in (2, 3):
        rows = day(number).with_columns(pl.col("user_id").replace("u7", person))
        with drop(feed, f"day-{number}.csv", rows).open("a") as file:
            file.write(f"i1,i2,{person}\n")
        api.run(
            "shop", select=["recommendations", "user_neighbours"], models=["lightgcn"], folder=feed
        )
    (feed / "feed" / "no header.csv").write_text(f"{person},i1\n")
    with pytest.raises(api.InputError, match=person):
        retrain(feed)
    search = api.search("shop", user=person, folder=feed)
    search.answer(liked=search.shown["item_id"][:1])
    others = [row for row in served(feed) if row[1] != person]
    assert len(traces(feed, person)) > 10
    erased = api.forget("shop", person, folder=feed)
    assert (erased.searches, traces(feed, person), served(feed)) == (1, [], others)
    assert len(api.recommend("shop", user="u1", folder=feed).items) == 10
    assert "champion" in retrain(feed).computed
    assert traces(feed, person) == []


def test_forget_refuses_an_id_that_the_lake_has_not_seen_unless_forced(feed):
    with pytest.raises(api.InputError, match="nothing of the user 'u220'"):
        api.forget("shop", "u220", folder=feed)
    assert not (Lake.of(feed).root / "forgotten").exists()
    api.forget("shop", "u220", force=True, folder=feed)
    drop(feed, "day-2.csv", day(2))
    api.run("shop", select=["items"], folder=feed)
    users = rows_of(feed, "SELECT DISTINCT user_id FROM events WHERE day(timestamp) = 3")
    assert set(day(2)["user_id"]) - {user for (user,) in users} == {"u220"}


def test_after_forget_a_champion_with_a_vector_for_each_user_serves_the_others_on(feed):
    def ask(http, user, k=10):
        answer = http.get("/datasets/shop/recommendations", params={"user_id": user, "k": k})
        return answer.raise_for_status().json()

    configure(feed, 'candidates = ["lightgcn"]\nmargin = 0.99')
    retrain(feed)
    with TestClient(build_app(feed), "http://127.0.0.1") as http:
        before = ask(http, "u1", 20)
        assert (before["model"], ask(http, "u7")["is_popular"]) == ("lightgcn", False)
        api.forget("shop", "u7", folder=feed)
        deadline = time.monotonic() + 60
        while not ask(http, "u7")["is_popular"]:
            assert time.monotonic() < deadline
        assert ask(http, "u1", 20) == before
    with TestClient(build_app(feed), "http://127.0.0.1") as http:
        longer = ask(http, "u1", 30)["items"]
        assert (len(longer), longer[:20]) == (30, before["items"])
    [left] = Lake.of(feed).root.rglob("*.safetensors")
    assert Lake.of(feed).get("champion", left.parent.name).facts["model"] == "blend"
    assert "champion" in retrain(feed).computed
    with pytest.raises(api.InputError, match="Remove the file at fault"):
        api.rollback("shop", folder=feed)


def test_forget_leaves_another_datasets_user_of_that_id(feed):
    day(9, 1000).write_csv(feed / "other.csv")
    api.add("other", interactions=feed / "other.csv", folder=feed)
    api.forget("shop", "u7", folder=feed)
    assert rows_of(feed, "SELECT DISTINCT dataset FROM interactions WHERE user_id = 'u7'") == [
        ("other",)
    ]


def test_a_person_goes_from_shared_files_once_every_dataset_has_forgotten_them(feed):
    api.add("twin", interactions=feed / "feed", items=feed / "items.csv", folder=feed)
    assert api.forget("shop", "u177", folder=feed).shared_with == ["twin"]
    assert api.forget("twin", "u177", folder=feed).shared_with == []
    assert traces(feed, "u177") == []
