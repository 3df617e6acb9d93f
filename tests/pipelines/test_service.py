"""The champion's lists over HTTP."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from fastapi.testclient import TestClient

from tests.feeds import KINDS, champion, day, drop, retrain
from tests.shops import rows_of
from winnowrec.pipelines import api
from winnowrec.pipelines.service.app import build_app

LISTS, SIMILAR = "/datasets/shop/recommendations", "/datasets/shop/similar"


@pytest.fixture
def http(feed):
    with TestClient(build_app(feed), "http://127.0.0.1") as client:
        yield client


def ids(response):
    return [item["item_id"] for item in response.json()["items"]]


def kinds(item_ids):
    return {int(item_id[1:]) % KINDS for item_id in item_ids}


def test_a_users_list_is_the_tables_and_takes_filters(feed, http):
    stored = "SELECT item_id FROM recommendations WHERE user_id = 'u3' ORDER BY rank LIMIT 6"
    listed = ids(http.get(LISTS, params={"user_id": "u3", "k": 6}))
    assert listed == [item_id for (item_id,) in rows_of(feed, stored)]
    assert (
        ids(http.get(LISTS, params={"user_id": "u3", "k": 4, "exclude": listed[:2]})) == listed[2:]
    )
    assert kinds(ids(http.get(LISTS, params={"user_id": "u3", "category": "Kind 5"}))) == {5}


def test_an_unknown_user_gets_the_most_liked_items_and_is_told(feed, http):
    answer = http.get(LISTS, params={"user_id": "new"}).json()
    counts = rows_of(
        feed, "SELECT count(*) FROM interactions GROUP BY item_id ORDER BY 1 DESC LIMIT 10"
    )
    assert [(item["score"],) for item in answer["items"]] == counts
    assert (answer["is_popular"], answer["note"][:12]) == (True, "Unknown user")


def test_a_baskets_results_name_the_item_that_led_to_them_and_similar_ones_are_alike(http):
    answer = http.post(LISTS, json={"items": ["i11", "gone", "i22"], "k": 20}).json()
    reasons = {(*kinds([item["item_id"]]), item["because"][0]) for item in answer["items"]}
    assert (reasons, answer["note"][:4]) == ({(1, "i11"), (2, "i22")}, "1 of")
    similar = ids(http.get(SIMILAR, params={"item_id": "i14"}))
    assert (kinds(similar), "i14" in similar) == ({4}, False)


def test_bad_requests_get_a_4xx_with_the_cause(http):
    for response, status, words in [
        (http.get(LISTS), 422, "user_id"),
        (http.get(LISTS, params={"user_id": "u1", "k": 5000}), 422, "1000"),
        (http.get(LISTS, params={"user_id": "u1", "categroy": "a"}), 422, "categroy"),
        (http.get(LISTS, params={"user_id": "u1", "category": "a"}), 400, "category 'a'"),
        (http.get(LISTS, params={"user_id": "u" * 40_000}), 414, "at most"),
        (http.get(SIMILAR, params={"item_id": "gone"}), 404, "Unknown item"),
        (http.get("/datasets/none/similar", params={"item_id": "i1"}), 404, "no dataset"),
        (http.post(LISTS, json={"items": ["gone"]}), 404, "none of"),
        (http.post(LISTS, json={"items": ["x" * 2**20]}), 413, "1 MB"),
        (http.post(LISTS, content=iter([b"{}"])), 411, "Content-Length"),
    ]:
        assert (response.status_code, words in response.text) == (status, True), response.text
    assert LISTS.replace("shop", "{dataset}") in http.get("/openapi.json").json()["paths"]


def test_a_new_champion_takes_over_with_no_failed_request(feed, http):
    first, seen = champion(feed), []
    drop(feed, "day-2.csv", day(2))

    def ask_until_it_changes():
        deadline = time.monotonic() + 120
        while seen[-1:] in ([], [first]) and time.monotonic() < deadline:
            seen.append(
                http.get(LISTS, params={"user_id": "u3"}).raise_for_status().json()["run_id"]
            )
            time.sleep(0.02)

    with ThreadPoolExecutor(1) as pool:
        asking = pool.submit(ask_until_it_changes)
        retrain(feed)
        asking.result()
    assert (seen[0], seen[-1]) == (first, champion(feed)) != (first, first)


def test_beyond_loopback_a_token_is_required(feed):
    with pytest.raises(api.InputError, match="WINNOWREC_TOKEN"):
        api.serve(0, host="shop.example", folder=feed)
    http = TestClient(build_app(feed, "secret"), "http://shop.example")
    right, wrong = ({"Authorization": f"Bearer {token}"} for token in ("secret", "secreT"))
    asked = [{}, {"headers": wrong}, {"headers": right}, {"auth": ("me", "secret")}]
    assert [http.get("/datasets", **one).status_code for one in asked] == [401, 401, 200, 200]
    assert [http.get(path).status_code for path in ("/", "/docs", "/health")] == [401, 401, 200]
