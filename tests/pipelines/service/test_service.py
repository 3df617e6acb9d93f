"""The champion's lists over HTTP."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest
from fastapi.testclient import TestClient

from tests.feeds import KINDS, champion, configure, day, drop, retrain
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


def test_filters_are_split_at_commas_and_unknown_ids_are_named(http):
    asked = {"user_id": "u3", "k": 4}
    first, second, *rest = ids(http.get(LISTS, params=asked | {"k": 6}))
    response = http.get(LISTS, params=asked | {"exclude": f"{first}, {second},"})
    assert (ids(response), response.json()["note"]) == (rest, None)
    two_kinds = http.get(LISTS, params=asked | {"k": 200, "category": "Kind 5,kind 6"})
    assert kinds(ids(two_kinds)) == {5, 6}
    for response in (
        http.get(LISTS, params={"user_id": "new", "exclude": "i1,gone"}),
        http.get(SIMILAR, params={"item_id": "i14", "exclude": ["gone", "i1"]}),
        http.post(LISTS, json={"items": ["i11", "other"], "exclude": ["i1,gone"]}),
    ):
        assert response.json()["note"].endswith("1 of the excluded ids are unknown: 'gone'.")


def test_an_id_or_a_category_that_holds_a_comma_stays_whole(tmp_path):
    names = ["A", "B", "A,B", *"CDEFG"]
    rows = [(f"u{user}", names[(user + n) % 8]) for user in range(16) for n in range(5)]
    pl.DataFrame(rows, ["user_id", "item_id"], orient="row").write_csv(tmp_path / "rows.csv")
    pl.DataFrame({"item_id": names, "categories": [f"{n}|" for n in names]}).write_csv(
        tmp_path / "items.csv"
    )
    files = {"interactions": tmp_path / "rows.csv", "items": tmp_path / "items.csv"}
    api.add("shop", **files, folder=tmp_path)
    configure(tmp_path, "[datasets.shop.settings]\nepochs = 1")
    retrain(tmp_path)
    http = TestClient(build_app(tmp_path), "http://127.0.0.1")

    def listed(**filters):
        return set(ids(http.get(LISTS, params={"user_id": "new", **filters})))

    assert (listed(exclude="A,B"), listed(exclude="B,A")) == (set("ABCDEFG"), {"A,B", *"CDEFG"})
    assert (listed(category="a,b"), listed(category="b,a")) == ({"A,B"}, {"A", "B"})


def test_an_unknown_user_gets_recent_best_sellers_and_is_told(feed, http):
    answer = http.get(LISTS, params={"user_id": "new"}).json()
    sales = "count(DISTINCT (user_id, timestamp::DATE))"
    counts = rows_of(feed, f"SELECT {sales} FROM events GROUP BY item_id ORDER BY 1 DESC LIMIT 10")
    assert [(int(item["score"]),) for item in answer["items"]] == counts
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
        (http.get(LISTS, params={"user_id": "u1", "category": "kind 1,a"}), 400, "category 'a'"),
        (http.get(LISTS, params={"user_id": "u1", "category": ","}), 400, "category ','"),
        (http.get(LISTS, params={"user_id": "u1", "exclude": "a," * 1001}), 400, "1,000"),
        (http.get(SIMILAR, params={"item_id": "gone"}), 404, "Unknown item"),
        (http.get("/datasets/none/similar", params={"item_id": "i1"}), 404, "no dataset"),
        (http.post(LISTS, json={"items": ["gone"]}), 404, "none of"),
        (http.post(LISTS, json={"items": ["x" * 2**20]}), 413, "1 MB"),
        (http.post(LISTS, content=iter([b"{}"])), 411, "Content-Length"),
    ]:
        assert (response.status_code, words in response.text) == (status, True), response.text
    assert LISTS.replace("shop", "{dataset}") in http.get("/openapi.json").json()["paths"]


def test_no_body_makes_the_service_fail(shop):
    http, searches = TestClient(build_app(shop), "http://127.0.0.1"), "/datasets/shop/searches"
    answers = f"{searches}/{http.post(searches, json={}).json()['search_id']}/answers"
    half, nan = "\ud800", float("nan")
    for path, sound, keys in [
        (
            LISTS,
            {"items": ["i05"]},
            ["k", "items", "category", "user_id", "session_id", "rank", "rules"],
        ),
        (searches, {}, ["user_id", "query", "method"]),
        (answers, {"round": 1}, ["round", "liked", "disliked"]),
    ]:
        values = [nan, float("inf"), half, [half], [nan], {half: nan}]
        bodies = [json.dumps(sound | {key: value}) for key in [*keys, half] for value in values]
        for body in [*bodies, "NaN", b"\xff", "[" * 5000]:
            for kind in ("application/json", "text/plain"):
                response = http.post(path, content=body, headers={"Content-Type": kind})
                assert (response.status_code // 100, "detail" in response.json()) == (4, True), body
    [problem] = http.post(searches, json={"query": 1}).json()["detail"]
    assert problem["loc"] == ["body", "query"]


@pytest.mark.slow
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
