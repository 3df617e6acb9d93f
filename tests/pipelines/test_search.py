"""People's searches, in Python, in the terminal and over HTTP."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest
from fastapi.testclient import TestClient
from typer.testing import CliRunner

from tests.feeds import retrain, write_items
from tests.shops import ITEMS, QUICK, interactions, rows_of, set_own_settings
from winnowrec.pipelines import api
from winnowrec.pipelines.cli import app
from winnowrec.pipelines.searching import Search
from winnowrec.pipelines.service.app import build_app

SEARCHES = "/datasets/shop/searches"


def client(folder):
    return TestClient(build_app(folder), "http://127.0.0.1")


def ids(state, part="shown"):
    return [item["item_id"] for item in state[part]]


@pytest.mark.parametrize("method", [None, "ddm_aeda", "lightgcn_static"])
def test_a_user_is_shown_each_untouched_item_once(shop, method):
    search, shown = api.search("shop", user="001", method=method, folder=shop), []
    while items := search.shown["item_id"].to_list():
        shown += items
        search.answer(liked=items[:1], disliked=items[1:2])
    touched = interactions().filter(user_id="001")["item_id"].to_list()
    assert sorted(shown + touched) == [f"i{n:02}" for n in range(ITEMS + 1)]
    assert search.liked["item_id"].to_list() == shown[::10]
    again = api.search("shop", user="001", method=method, folder=shop)
    assert not set(again.shown["item_id"]) & {*shown[::10], *shown[1::10]}


def test_a_typed_query_starts_from_nothing(shop):
    [(kind,)] = rows_of(shop, "SELECT categories[1] FROM items WHERE item_id = 'i02'")
    titles = api.search("shop", query=f"a nice {kind}", folder=shop).shown["title"]
    assert titles.str.starts_with(kind).sum() >= 9


def test_the_terminal_takes_numbers_and_asks_again_after_a_slip(shop, monkeypatch):
    monkeypatch.chdir(shop)
    said = CliRunner().invoke(app, ["search", "shop", "--user", "001"], "11\n2, -3\nq\n").output
    assert ("Use 1 to 10" in said, "Round 2" in said, "You liked 1." in said) == (True,) * 3
    stored = rows_of(shop, "SELECT user_id, round, rank, liked FROM answers ORDER BY rank")
    assert stored == [("001", 1, n, {2: True, 3: False}.get(n)) for n in range(1, 11)]


@pytest.mark.parametrize("method", ["winnow_managed", "ddm_aeda"])
def test_a_restart_changes_nothing_in_a_search(shop, tmp_path, method):
    running = client(shop)
    state = running.post(SEARCHES, json={"user_id": "002", "method": method}).json()
    path = f"{SEARCHES}/{state['search_id']}"
    state = running.post(f"{path}/answers", json={"round": 1, "liked": ids(state)[3:5]}).json()
    restarted = client(shutil.copytree(shop, tmp_path / "moved", symlinks=True))
    assert restarted.get(path).json() == state
    reply = {"round": 2, "disliked": ids(state)[:6]}
    ours, theirs = (one.post(f"{path}/answers", json=reply).json() for one in (running, restarted))
    assert (ours, ours["round"], len(ours["liked"])) == (theirs, 3, 2)


def test_a_mark_that_is_taken_back_steers_no_later_round(shop, tmp_path):
    running = client(shop)
    state = running.post(SEARCHES, json={}).json()
    path, liked = f"{SEARCHES}/{state['search_id']}", ids(state)[-3:]
    running.post(f"{path}/marks", json={"liked": liked[1:]})
    state = running.post(f"{path}/answers", json={"round": 1, "liked": liked[:1]}).json()
    assert ids(state, "liked") == liked
    kept = client(shutil.copytree(shop, tmp_path / "kept", symlinks=True))
    client(shop).post(f"{path}/marks", json={"cleared": liked})  # as another process would
    cleared = client(shutil.copytree(shop, tmp_path / "cleared", symlinks=True))
    ours, without, with_likes = (
        ids(one.post(f"{path}/answers", json={"round": 2}).json())
        for one in (running, cleared, kept)
    )
    assert ours == without != with_likes


def test_a_search_of_a_released_lake_goes_on_and_its_pages_open(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "lakes" / "0.2.0.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    [file] = tmp_path.glob("data_lake/data/answers/shop/*.json")
    rounds, http = json.loads(file.read_text())["rounds"], client(tmp_path)
    state = http.get(path := f"{SEARCHES}/{file.stem}").json()
    liked = [item for one in rounds for item, is_liked in one["answers"].items() if is_liked]
    assert (ids(state), ids(state, "liked")) == (rounds[-1]["shown"], liked)
    state = http.post(f"{path}/answers", json={"round": len(rounds)}).json()
    assert state["round"] == len(rounds) + 1
    for page in ("/find", "/customer?id=001", "/item?id=i05", "/retraining"):
        assert http.get(page).status_code == 200


def test_bad_requests_are_refused_and_store_nothing(shop):
    http = client(shop)
    state = http.post(SEARCHES, json={}).json()
    answers, first = f"{SEARCHES}/{state['search_id']}/answers", ids(state)[:1]
    for path, body, status, message in [
        (SEARCHES, {"user_id": "nobody"}, 400, "Unknown user"),
        (SEARCHES, {"method": "lightgcn_static"}, 400, "only for the users"),
        (SEARCHES, {"method": "ease_greedy"}, 400, "winnowrec run shop --model ease"),
        (SEARCHES, {"query": "x" * 501}, 400, "at most 500"),
        (f"{SEARCHES}/{'0' * 40}/answers", {"round": 1}, 404, "has no search"),
        (answers, {"round": 2}, 409, "at round 1"),
        (answers, {"round": 1, "liked": ["other"]}, 400, "was not shown"),
        (answers, {"round": 1, "liked": first, "disliked": first}, 400, "both"),
        (answers.replace("answers", "marks"), {"liked": [*first, "other"]}, 400, "was not shown"),
    ]:
        response = http.post(path, json=body)
        assert (response.status_code, message in response.text) == (status, True), response.text
    assert http.get("/datasets", headers={"Host": "shop.example"}).status_code == 400
    assert (
        http.post(
            answers, content='{"round": 1}', headers={"Content-Type": "text/plain"}
        ).status_code
        == 422
    )
    assert rows_of(shop, "FROM answers") == []


def test_answers_feed_the_next_training_only_when_asked_and_never_the_held_out_rows(shop):
    rows = "SELECT user_id, item_id, split, is_positive FROM interactions"
    before, search = set(rows_of(shop, rows)), api.search("shop", user="001", folder=shop)
    liked, disliked, *_ = search.shown["item_id"]
    search.answer([liked], [disliked])
    assert api.run("shop", models=["winnow"], folder=shop).computed == []
    set_own_settings(shop, QUICK | {"use_answers": True})
    assert "winnow" in api.run("shop", models=["winnow"], folder=shop).computed
    new = {("001", liked, "train", True), ("001", disliked, "train", False)}
    assert set(rows_of(shop, rows)) == before | new


def test_an_item_that_sells_out_is_in_no_later_round(feed):
    search = api.search("shop", user="u1", folder=feed)
    sold_out = {f"i{n}" for n in range(1, 300, 10)}  # all of this user's kind
    assert sold_out & set(search.shown["item_id"])
    write_items(feed, unavailable=sold_out)
    retrain(feed)
    search.answer(liked=search.shown["item_id"][:1])
    again = Search(search.engines, search.engine.start("u1", ""))
    for one in (search, again):
        assert (len(one.shown), sold_out & set(one.shown["item_id"])) == (10, set())


def test_live_stock_and_prices_reach_a_loaded_engine(feed):
    http, kind = client(feed), [f"i{n}" for n in range(1, 200, 10)]
    state = http.post(SEARCHES, json={"user_id": "u1"}).json()
    changes = [
        {"item_id": f"i{n}", "available": f"i{n}" not in kind, "price": 2} for n in range(300)
    ]
    http.post("/datasets/shop/items", json=changes).raise_for_status()
    assert set(kind) & set(ids(state))
    state = http.post(SEARCHES, json={"user_id": "u1"}).json()
    assert {(one["item_id"] in kind, one["price"]) for one in state["shown"]} == {(False, 2)}


def test_a_query_that_is_not_unicode_is_refused(shop):
    with pytest.raises(api.InputError, match="Unicode"):
        api.search("shop", query="caf\udce9", folder=shop)
