"""Events, stock and prices as they happen."""

import os
import time
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from fastapi.testclient import TestClient

from tests.feeds import champion, retrain, write_items
from tests.shops import rows_of
from tests.stores import ITEMS, LISTS, SOLD_OUT, START, ids, listed, things
from winnowrec.data_lake.records.datasets import DatasetsFile
from winnowrec.pipelines import api
from winnowrec.pipelines.service import live_routes
from winnowrec.pipelines.service.app import build_app

EVENTS, STOCK = "/datasets/shop/events", "/datasets/shop/items"
TEA, GARDEN = {"teapot", "cup", "saucer"}, {"spade", "rake", "hose"}
LATER = START + timedelta(61)


def service(folder):
    return TestClient(build_app(folder), "http://127.0.0.1")


@pytest.fixture
def http(store):
    return service(store)


def send(http, *events):
    response = http.post(EVENTS, json=list(events) if len(events) > 1 else events[0])
    assert response.status_code == 200, response.text
    return response.json()


def test_the_very_next_list_of_any_process_and_of_the_command_has_an_event(store, http):
    other = service(store)
    assert other.get(LISTS, params={"session_id": "s1"}).json()["is_popular"]
    for session, item, expected in (("s1", "spade-red", GARDEN), ("s2", "cup-red", TEA)):
        send(http, {"session_id": session, "item_id": item, "event": "view"})
        answer = other.get(LISTS, params={"session_id": session, "k": 5})
        assert (set(things(ids(answer))) <= expected, answer.json()["is_popular"]) == (True, False)
        assert listed(store, session=session, k=5) == ids(answer)
    assert any("because you looked at cup" in str(one["reason"]) for one in answer.json()["items"])

    best = ids(http.get(LISTS, params={"user_id": "u1", "kind": "new"}))[0]
    send(http, {"user_id": "u1", "item_id": best})
    assert best not in ids(other.get(LISTS, params={"user_id": "u1", "kind": "new"}))
    assert best in listed(store, user="u1", kind="again", k=20)
    # What the session did as a guest counts for whoever signs in to it.
    send(http, {"session_id": "s3", "item_id": best, "event": "dislike"})
    assert best not in ids(http.get(LISTS, params={"user_id": "u1", "session_id": "s3", "k": 99}))


def test_a_session_has_its_own_events_and_never_those_of_a_user_with_the_same_id(http):
    send(http, {"user_id": "u1", "session_id": "visit", "item_id": "cup-red"})
    asked = [{"session_id": "visit"}, {"session_id": "ann"}, {"user_id": "visit"}]
    had = [ids(http.get(LISTS, params=one | {"kind": "again"})) for one in asked]
    assert had == [["cup-red"], [], []]


@pytest.mark.slow
def test_live_events_end_no_rollback_and_count_after_the_file_is_started_afresh(store, http):
    first, view = champion(store), {"user_id": "bo", "item_id": "cup-red", "event": "view"}
    send(http, *[view | {"timestamp": str(LATER)}] * 3)
    retrain(store)
    assert api.rollback("shop", folder=store) == first
    for path in store.glob("**/live/*"):
        path.unlink()
    best = listed(store, user="u1")[0]
    send(service(store), {"user_id": "u1", "item_id": best, "event": "dislike"})
    assert best not in listed(store, user="u1")
    retrain(store)
    assert champion(store) == first


def test_what_a_user_has_had_is_the_same_live_as_after_the_next_run(store, http):
    random, users = np.random.default_rng(0), [*(f"u{n}" for n in range(30)), "ann", "newcomer"]
    types = ["view", "cart", "purchase", "purchase", "return", "dislike", "impression"]
    events = [
        {
            "user_id": user,
            "item_id": str(random.choice(["cup-red", "cup-blue", "hose-red", "spade-red"])),
            "event": str(random.choice(types)),
            "quantity": int(random.integers(1, 3)),
            "timestamp": str(LATER + timedelta(days=2, minutes=minute)),
        }
        for user in users
        for minute in range(8)
    ]

    def lists(http):
        asked = [{"user_id": u, "kind": kind, "k": 99} for u in users for kind in ("new", "again")]
        return [set(ids(http.get(LISTS, params=one))) for one in asked]

    before = lists(http)
    send(http, *events)
    live = lists(http)
    retrain(store)
    assert before != live == lists(service(store))


def test_a_retry_counts_once_and_the_export_doubles_nothing(store, http):
    sale = {"event_id": "e1", "user_id": "bo", "item_id": "cup-red", "timestamp": str(LATER)}
    view = sale | {"event_id": "e2", "event": "view"}
    assert [send(http, *events)["stored"] for events in ([sale], [sale, view, view])] == [1, 1]
    assert send(http, sale)["duplicates"] == 1
    theirs = "SELECT event FROM events WHERE user_id = 'bo' ORDER BY event::TEXT"
    retrain(store)
    assert rows_of(store, theirs) == [("purchase",), ("view",)]
    assert listed(store, user="bo", kind="again") == ["cup-red"]

    file = store / DatasetsFile(store).get("shop").interactions
    row = {"user_id": "bo", "item_id": "cup-red", "timestamp": LATER + timedelta(hours=2)}
    more = pl.DataFrame([row | {"event": "purchase"}])
    pl.concat([pl.read_parquet(file), more]).write_parquet(file)
    retrain(store)
    assert rows_of(store, theirs) == [("purchase",), ("view",)]


def test_forgetting_erases_live_events_from_the_disk_and_keeps_later_ones_out(store, http):
    guest = {"session_id": "her-visit", "item_id": "cup-red", "timestamp": str(LATER)}
    send(http, guest, guest | {"session_id": "another"})
    retrain(store)
    send(http, guest | {"user_id": "secret-id"})
    api.forget("shop", "secret-id", folder=store)
    for path in store.glob("**/stages/**/*.parquet"):
        assert "her-visit" not in str(pl.read_parquet(path).rows()), path
    assert send(http, guest | {"user_id": "secret-id"})["ignored"] == 1
    stored = b"".join(path.read_bytes() for path in store.glob("**/live/*"))
    assert [text in stored for text in (b"secret-id", b"her-visit", b"another")] == [0, 0, 1]
    assert http.get(LISTS, params={"user_id": "secret-id"}).json()["is_popular"]


def test_a_bad_event_is_named_and_nothing_of_its_batch_is_stored(http, monkeypatch):
    good = {"user_id": "bo", "item_id": "cup-red"}
    for bad, status, words in [
        ({"item_id": "cup-red"}, 422, "a user_id, a session_id"),
        (good | {"event": "sniff"}, 400, "'sniff' is unknown"),
        (good | {"timestamp": "2999-01-01"}, 422, "future"),
        (good | {"timestamp": "0001-01-01T00:00:00+05:00"}, 422, "1970"),
        (good | {"user_id": "x" * 201}, 422, "200"),
        (good | {"user_id": "\U0010ffffx"}, 422, "printable"),
        (good | {"quantity": 1e300}, 422, "quantity"),
        (good | {"userid": "bo"}, 422, "userid"),
    ]:
        response = http.post(EVENTS, json=[good, bad])
        assert (response.status_code, words in response.text) == (status, True), response.text
    assert http.post(EVENTS, json=[good] * 1001).status_code == 422
    form = http.post(EVENTS, content='{"user_id": "bo", "item_id": "cup-red"}')
    assert form.status_code == 422  # which any other site's page could have sent
    assert http.get(LISTS, params={"user_id": "bo"}).json()["is_popular"]
    assert "'unheard-of'" in send(http, good | {"item_id": "unheard-of"})["note"]

    monkeypatch.setattr(live_routes, "LARGEST_BURST", 3)
    monkeypatch.setattr(live_routes, "ROWS_A_SECOND", 0.01)
    first, second = (http.post(EVENTS, json=[good] * 2) for _ in range(2))
    assert (first.status_code, second.status_code) == (200, 429)
    assert int(second.headers["Retry-After"]) > 0


def test_a_user_and_a_basket_go_together_and_given_items_are_put_in_order(store, http):
    def asked(**body):
        return http.post(LISTS, json=body)

    alone = ids(asked(items=["spade-blue"], kind="together", k=99))
    hers = ids(asked(user_id="ann", items=["rake-blue"], kind="together", k=99))
    assert (len(alone), len(hers), {"hose-red", "spade-red"} & set(hers)) == (5, 5, set())
    cart = ["spade-blue", "hose-blue"]
    without, both = (ids(asked(user_id="u0", items=items, k=99)) for items in ([], cart))
    assert (set(without) - set(both), both == [i for i in without if i in both]) == (
        set(cart),
        False,
    )
    assert listed(store, user="u0", items=cart, k=99) == both

    page = [*sorted(ITEMS), "unheard-of"]
    answer = asked(user_id="ann", rank=page)
    assert ids(answer) == listed(store, user="ann", rank=page) == listed(store, user="ann", k=99)
    assert answer.json()["unranked"] == ["hose-red", SOLD_OUT, "spade-red", "unheard-of"]


def test_stock_and_prices_change_with_no_run_and_hold_until_a_newer_items_file(store, http):
    def offered(http):
        cheap = {"user_id": "u1", "k": 99, "rules": '{"where": {"price": {"max": 5}}}'}
        every = ids(http.get(LISTS, params={"user_id": "u1", "k": 99}))
        return ITEMS - set(every), ids(http.get(LISTS, params=cheap))

    changes = [
        {"item_id": "spade-blue", "available": 0},
        {"item_id": SOLD_OUT, "available": True, "price": 4.5},
    ]
    expected = {"spade-blue"}, [SOLD_OUT]
    with service(store) as other:
        assert offered(other) == ({SOLD_OUT}, [])
        assert http.post(STOCK, json=changes).json()["stored"] == 2
        assert offered(http) == expected
        deadline = time.monotonic() + 60
        while offered(other) != expected and time.monotonic() < deadline:
            time.sleep(0.1)
        assert offered(other) == expected
    short = ids(http.get(LISTS, params={"user_id": "u1", "k": 12}))
    assert (SOLD_OUT in short, short) == (True, listed(store, user="u1", k=12))

    champions = rows_of(store, "SELECT count(*) FROM promotions")
    retrain(store)
    assert not rows_of(store, "FROM recommendations WHERE item_id = 'spade-blue'")
    assert rows_of(store, f"SELECT price FROM items WHERE item_id = '{SOLD_OUT}'") == [(4.5,)]
    assert rows_of(store, "SELECT count(*) FROM promotions") == champions
    os.utime(store / DatasetsFile(store).get("shop").items)
    retrain(store)
    assert offered(service(store)) == ({SOLD_OUT}, [])


def test_an_items_file_overrules_only_the_columns_that_it_has(feed):
    changes = [{"item_id": "i1", "available": False, "price": 3}]
    service(feed).post(STOCK, json=changes).raise_for_status()
    write_items(feed)
    os.utime(feed / "items.csv")
    retrain(feed)
    assert rows_of(feed, "SELECT price, is_available FROM availability WHERE item_id = 'i1'") == [
        (3, True)
    ]
