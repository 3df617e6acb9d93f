"""Business rules, by every way in."""

import json
import time
from collections import Counter

import pytest
from fastapi.testclient import TestClient
from typer.testing import CliRunner

from tests.feeds import configure, retrain
from tests.shops import rows_of
from tests.stores import ITEMS, LISTS, PRICES, SOLD_OUT, ids, listed, things
from winnowrec.data_lake.records.datasets import DatasetsFile
from winnowrec.data_lake.records.list_kinds import Kind
from winnowrec.pipelines import api, cli
from winnowrec.pipelines.service.app import build_app

STANDING = """
[[datasets.shop.rules]]
where = { price = { max = 50 }, colour = { none = "White" } }
block = ["cup-blue"]
boost = [{ where = { category = "rake" }, by = 5 }]
at_most = { category = 2 }

[[datasets.shop.rules]]
kinds = ["for_you"]
pin = ["spade-green", "hose-blue", "gone"]
"""


@pytest.fixture
def http(store):
    return TestClient(build_app(store), "http://127.0.0.1")


def test_each_rule_does_what_it_says_and_lists_stay_full(http):
    def under(k=99, user="u0", **rules):
        return ids(http.post(LISTS, json={"user_id": user, "k": k, "rules": rules}))

    plain = under()
    assert under(where={"price": {"min": 20, "max": 40}}) == [
        item for item in plain if 20 <= PRICES[item] <= 40
    ]
    assert set(under(where={"COLOUR": ["Red", "pink"], "price": 10})) == {"teapot-red"}
    assert under(5, block=plain[:3]) == plain[3:8]
    assert under(3, pin=[plain[-1], SOLD_OUT]) == [plain[-1], *plain[:2]]
    assert "hose-red" not in under(user="ann", pin="hose-red")  # she disliked it
    assert under(boost={"where": {"item_id": plain[19]}, "by": 8})[2] == plain[19]
    assert Counter(item.split("-")[1] for item in under(8, at_most={"colour": 2})) == dict.fromkeys(
        ("red", "blue", "green", "white"), 2
    )
    assert things(under(one_variant=True)) == list(dict.fromkeys(things(plain)))
    assert under(boost=[{"where": {"item_id": plain[9]}, "by": 100}] * 50)[0] == plain[9]
    cart = {"items": ["cup-red"], "kind": "together", "rules": {"pin": "teapot-red"}}
    assert things(ids(http.post(LISTS, json=cart))).count("teapot") == 1
    assert under(kinds="new", block=plain[:3]) == plain


def test_standing_rules_give_the_same_lists_in_tables_the_command_and_http(store, monkeypatch):
    configure(store, STANDING)
    owners = {kind: "u0" if kind.is_for_users else "cup-red" for kind in Kind}

    def by_command_and_http():
        http, found = TestClient(build_app(store), "http://127.0.0.1"), {}
        for kind, owner in owners.items():
            asked = {"user" if kind.is_for_users else "items": owner}
            body = {"user_id": owner} if kind.is_for_users else {"items": [owner]}
            found[kind] = listed(store, **asked, kind=kind, k=20)
            assert ids(http.post(LISTS, json=body | {"kind": kind, "k": 20})) == found[kind] != []
        return found

    before_a_run = by_command_and_http()
    assert retrain(store).computed == ["recommendations"]
    assert by_command_and_http() == before_a_run
    barred = {"cup-blue", SOLD_OUT} | {i for i in ITEMS if "white" in i or "hose" in i}
    for kind, items in before_a_run.items():
        query = f"SELECT item_id FROM {kind.table} WHERE {kind.owner} = '{owners[kind]}'"
        assert [item for (item,) in rows_of(store, f"{query} ORDER BY rank")] == items
        assert not barred & set(items)
        assert max(Counter(things(items)).values()) <= 2
    assert (before_a_run[Kind.FOR_YOU][0], len(before_a_run[Kind.FOR_YOU])) == ("spade-green", 10)
    assert before_a_run[Kind.NEW][0] != "spade-green"

    monkeypatch.chdir(store)
    looser = json.dumps({"pin": ["cup-blue", "rake-blue"], "at_most": {"category": 9}})
    for who in (["--user", "u0"], ["--all"]):
        command = ["recommend", "shop", *who, "-k", "20", "--rules", looser, "--format", "json"]
        rows = json.loads(CliRunner().invoke(cli.app, command).stdout)
        items = [row["item_id"] for row in rows if row.get("user_id", "u0") == "u0"]
        assert (items[:2], len(items)) == (["rake-blue", "spade-green"], 10)

    dataset = DatasetsFile(store).get("shop")
    api.add("shop", interactions=dataset.interactions, items=dataset.items)
    assert DatasetsFile(store).get("shop").rules == dataset.rules


def test_a_running_service_takes_up_new_rules_and_keeps_the_old_while_they_are_bad(store):
    def waited(is_done):
        deadline = time.monotonic() + 60
        while not is_done() and time.monotonic() < deadline:
            time.sleep(0.05)
        return is_done()

    with TestClient(build_app(store), "http://127.0.0.1") as http:

        def first():
            return ids(http.get(LISTS, params={"user_id": "u0"}))[0]

        assert first() != "hose-blue"
        configure(store, '[datasets.shop.rules]\npin = "hose-blue"')
        assert waited(lambda: first() == "hose-blue")
        configure(store, "where = { color = 1 }")
        assert waited(lambda: "Did you mean 'colour'" in http.get("/ready").text)
        assert first() == "hose-blue"
    with pytest.raises(api.InputError, match="Unknown item column 'color'"):
        retrain(store)


@pytest.mark.parametrize(
    ("rules", "words"),
    [
        ("price < 5", "Invalid JSON"),
        ('{"filter": {}}', "filter: Extra inputs"),
        ('{"where": {"price": {"min": 2, "max": 1}}}', "min is above max"),
        ('{"where": {"colour": {"max": 1}}}', "holds no numbers"),
        ('{"where": {"price; DROP TABLE items": 1}}', "Unknown item column"),
        ('{"at_most": {"brand": 1}}', "Unknown item column 'brand'"),
        ('{"boost": {"where": {}, "by": 0}}', "boost.0.by"),
    ],
)
def test_a_bad_rule_is_named(http, rules, words):
    response = http.get(LISTS, params={"user_id": "u0", "rules": rules})
    assert (response.status_code, words in response.json()["detail"]) == (400, True), response.text


def test_published_lists_serve_though_the_service_starts_with_a_bad_rule(store, http):
    configure(store, "[datasets.shop.rules]\nat_most = { colour = 0 }")
    assert len(ids(http.get(LISTS, params={"user_id": "u0"}))) == 10
    assert "at_most.colour" in http.get("/ready").json()["datasets"]["shop"]["fault"]
