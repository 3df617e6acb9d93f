"""The pages of customers, items and retraining, and the API's."""

import html
import re
import shlex
import shutil
import time

import pytest
from fastapi.testclient import TestClient
from playwright.sync_api import expect

from tests.feeds import champion
from tests.pipelines.service.pages import odd_shop as odd
from tests.pipelines.service.pages.odd_shop import ODD_ITEM, ODD_USER, title
from tests.shops import rows_of
from winnowrec.pipelines import api
from winnowrec.pipelines.service.app import build_app

pytestmark = pytest.mark.slow


def shown(page, section):
    """Each card's id and reason."""
    return page.locator(f"#{section} .card").evaluate_all(
        "all => all.map(c => [c.dataset.item, c.querySelector('.reason')?.textContent ?? null])"
    )


def listed(response):
    return [[item["item_id"], item["reason"]] for item in response.json()["items"]]


def find(page, text):
    page.get_by_role("searchbox").fill(text)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def tab_to(page, target):
    for _ in range(20):
        page.keyboard.press("Tab")
        if target.evaluate("element => element === document.activeElement"):
            return
    pytest.fail("It is more than 20 tabs away.")


def fits_as_text(page):
    is_markup = page.locator("main :is(img[src=x], i, u)").count() > 0
    return page.evaluate("document.documentElement.scrollWidth") == 360 and not is_markup


def test_by_keyboard_a_customer_is_found_with_the_served_lists_and_history(page, http, odd_shop):
    page.goto("/")
    tab_to(page, page.get_by_role("link", name="Customers and items"))
    with page.expect_navigation():
        page.keyboard.press("Enter")
    tab_to(page, page.get_by_role("searchbox"))
    find(page, ODD_USER)
    tab_to(page, page.get_by_role("link", name=ODD_USER))
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text(f"Customer {ODD_USER}")
    for kind in ("for_you", "new", "again"):
        asked = {"user_id": ODD_USER, "kind": kind}
        served = listed(http.get("datasets/shop/recommendations", params=asked))
        assert shown(page, kind) == served != []
    query = "SELECT item_id FROM events WHERE user_id LIKE '../u/%' ORDER BY timestamp DESC"
    history = [title(item_id) for (item_id,) in rows_of(odd_shop, query)]
    expect(page.locator("#history .title")).to_have_text(history)
    assert fits_as_text(page)


def test_an_item_is_found_and_has_its_price_image_lists_and_customers(page, http, odd_shop):
    page.goto("/find")
    find(page, '"Z" ONERROR')
    expect(page.locator("#items-title")).to_have_text("1 item")
    page.get_by_role("link", name=title(ODD_ITEM)).click()
    expect(page.locator("h1")).to_have_text(title(ODD_ITEM))
    expect(page.locator(".hero")).to_contain_text(re.compile(r"<u>kind 1\s+1\.50\s+Holds 5 < 6"))
    expect(page.locator(".hero img")).not_to_have_js_property("naturalWidth", 0)
    for kind in ("together", "similar"):
        asked = {"items": [ODD_ITEM], "kind": kind}
        served = listed(http.post("datasets/shop/recommendations", json=asked))
        assert shown(page, kind) == served != []
    query = "SELECT user_id FROM events WHERE item_id LIKE '/i/%' ORDER BY timestamp DESC"
    customers = [user_id for (user_id,) in rows_of(odd_shop, query)]
    expect(page.locator("#history td a")).to_have_text(customers)
    assert fits_as_text(page)
    page.goto(f"/item?id={odd.WITH_BROKEN_IMAGE}")
    expect(page.locator(".hero item-image")).to_have_text("IS")
    page.goto(f"/item?id={odd.SOLD_OUT}")
    expect(page.locator(".hero")).to_contain_text("Not available")


def test_the_very_id_comes_first_and_pages_hold_each_match_once(page, odd_shop):
    page.goto("/find?q=u2")
    found, pager = [], page.get_by_label("Pages of customers")
    for number in (1, 2):
        expect(pager).to_contain_text(f"Page {number} of 2")
        found += page.locator("#customers li a").all_inner_texts()
        pager.get_by_role("link", name=("Next", "Previous")[number - 1]).click()
    matches = rows_of(odd_shop, "SELECT DISTINCT user_id FROM events WHERE user_id LIKE 'u2%'")
    assert (found[0], sorted(found)) == ("u2", sorted(user_id for (user_id,) in matches))
    find(page, ".*")
    expect(page.locator(".notice")).to_contain_text("No customer or item matches “.*”")


def test_retraining_shows_the_champion_its_age_decisions_and_files_set_aside(page, odd_shop):
    page.goto("/find")
    page.get_by_role("link", name="Retraining").click()
    expect(page.locator(".facts")).to_contain_text(champion(odd_shop))
    expect(page.locator(".facts")).to_contain_text(re.compile("just now|minutes? ago"))
    [(fault,)] = rows_of(odd_shop, "SELECT fault FROM drops WHERE fault IS NOT NULL")
    expect(page.locator("#set-aside b")).to_contain_text([odd.BROKEN_FILE])
    expect(page.locator("#set-aside")).to_contain_text(fault)
    reasons = rows_of(odd_shop, "SELECT reason FROM promotions ORDER BY decided_at DESC")
    expect(page.locator("#decisions td:last-child")).to_have_text([r for (r,) in reasons])
    expect(page.locator("#earlier li")).to_have_count(1)
    assert fits_as_text(page)


def test_the_report_is_a_link_away_and_fits_a_phone(page, odd_shop):
    page.goto("retraining")
    page.get_by_role("link", name="Report").click()
    expect(page.locator("main")).to_contain_text("winnowrec report")
    api.report(folder=odd_shop)
    page.reload()
    expect(page.get_by_role("heading", name="Exposure")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_the_api_page_has_every_route_and_links_to_its_objects(page, http):
    page.goto("/docs")
    paths = http.get("openapi.json").json()["paths"]
    routes = [f"{method.upper()} {path}" for path, methods in paths.items() for method in methods]
    assert sorted(page.locator("article:has(pre) h3").all_inner_texts()) == sorted(routes)
    assert fits_as_text(page)
    basket = page.locator("article", has_text="POST /datasets/{dataset}/recommendations")
    expect(basket.locator("pre")).to_contain_text("Authorization: Bearer $WINNOWREC_TOKEN")
    basket.get_by_role("link", name="Answer").click()
    expect(page.locator(":target")).to_contain_text("is_popular")


def test_every_example_of_the_api_page_works(odd_shop, tmp_path):
    folder = shutil.copytree(odd_shop, tmp_path / "copy", symlinks=True)
    with TestClient(build_app(folder), "http://127.0.0.1") as http:
        search_id = http.post("/datasets/shop/searches", json={}).json()["search_id"]
        own = {
            "DATASET": "shop",
            "USER_ID": "u2",
            "ITEM_ID": "i2",
            "ITEM": "i2",
            "SEARCH_ID": search_id,
        }
        examples = re.findall(r"<pre>(.+?)</pre>", http.get("/docs").text, re.DOTALL)
        refused = []
        for example in examples:
            text = re.sub("|".join(own), lambda found: own[found[0]], html.unescape(example))
            match shlex.split(text.replace("\\\n", "")):
                case ["curl", "-X", method, url, "-H", header, "-d", body]:
                    response = http.request(method, url, content=body, headers=[header.split(": ")])
                case words:
                    response = http.get(words[1])
            refused += [response.json()["detail"]] if response.is_error else []
    assert refused == ["That item has no image that can be read."]


def test_every_page_needs_the_token_and_allows_only_our_own_scripts(http):
    for path in ("", "find", "customer?id=u2", "item?id=i2", "retraining", "docs", "item?id=no"):
        assert http.get(path, auth=None).status_code == 401
        assert "default-src 'self'" in http.get(path).headers["Content-Security-Policy"]


def test_a_wrong_url_gets_a_page_that_says_why(http):
    for path, status, words in [
        ("item?id=<b>", 404, "has no item '<b>'"),
        ("find?dataset=../x", 404, "There is no dataset '../x'"),
        ("customer", 400, "The URL's id is wrong"),
        ("retraining?page=x", 400, "The URL's page is wrong"),
        ("image?dataset=shop&id=i2", 404, "no image"),
        ("customer?id=nobody", 200, "Nothing is known of this id"),
        (f"find?q=%00%ff&items_page={10**30}&customers_page=-1", 200, "No customer or item"),
    ]:
        response = http.get(path)
        assert (response.status_code, words in html.unescape(response.text)) == (status, True), path


def test_pages_follow_live_data_a_rollback_and_an_erasure(odd_shop, tmp_path):
    folder = shutil.copytree(odd_shop, tmp_path / "copy", symlinks=True)
    with TestClient(build_app(folder), "http://127.0.0.1") as http:
        assert "id=u25" in http.get("/find?q=u25").text
        http.post("/datasets/shop/events", json={"user_id": "first-timer", "item_id": "i7"})
        http.post("/datasets/shop/items", json={"item_id": "i7", "price": 1234.5})
        assert "id=first-timer" in http.get("/find?q=first-timer").text
        assert "1,234.50" in http.get("/customer?id=first-timer").text.partition("<table")[2]
        api.rollback("shop", folder=folder)
        assert "was rolled back to" in http.get("/retraining").text
        api.forget("shop", user="u25", folder=folder)
        deadline = time.monotonic() + 60
        while "id=u25" in http.get("/find?q=u25").raise_for_status().text:
            assert time.monotonic() < deadline
            time.sleep(0.1)


def test_a_dataset_without_a_champion_says_what_to_run(tmp_path):
    (tmp_path / "datasets.toml").write_text('[datasets.shop]\ninteractions = "rows.csv"')
    http = TestClient(build_app(tmp_path), "http://127.0.0.1")
    for path in ("/find", "/retraining"):
        assert "winnowrec run shop --select recommendations" in http.get(path).text
