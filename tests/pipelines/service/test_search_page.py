"""`winnowrec serve` in a real browser."""

import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import polars as pl
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.shops import items, rows_of
from winnowrec.pipelines import api

TITLE = "<img src=x onerror=alert(1)> & co"


@contextmanager
def serving(folder, port=0):
    command = [Path(sys.executable).with_name("winnowrec"), "serve", "--port", str(port)]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield int(re.search(r"http://127\.0\.0\.1:(\d+)/", server.stderr.readline())[1])
        finally:
            server.terminate()


@pytest.fixture
def retitled(shop):
    items().with_columns(title=pl.lit(TITLE)).write_csv(shop / "items.csv")
    api.run("shop", models=["winnow"], folder=shop)


@pytest.fixture
def page(retitled):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium).new_page()


def test_a_person_likes_dislikes_goes_on_and_comes_back_after_a_restart(shop, page):
    cards = page.locator("#shown li")

    def shown():
        return [card.get_attribute("data-item") for card in cards.all()]

    with serving(shop) as port:
        page.goto(f"http://127.0.0.1:{port}/")
        page.get_by_label("User").fill("nobody")
        page.get_by_role("button", name="Start").click()
        expect(page.get_by_role("alert")).to_contain_text("Unknown user")
        page.get_by_label("User").fill("001")
        page.get_by_role("button", name="Start").click()
        expect(cards.locator(".title")).to_have_text([TITLE] * 10)
        expect(cards.locator("img").last).not_to_have_js_property("naturalWidth", 0)
        first = shown()
        for place, button in ((0, "Like"), (1, "Like"), (1, "Dislike"), (2, "Like"), (2, "Like")):
            cards.nth(place).get_by_role("button", name=button, exact=True).click()
        page.get_by_role("button", name="Next round").click()
        expect(page.locator("#round")).to_have_text("Round 2")
        second = shown()
    with serving(shop, port):
        page.reload()
        expect(page.locator("#liked li")).to_have_attribute("data-item", first[0])
        assert shown() == second
    assert not set(first) & set(second)
    answered = rows_of(shop, "SELECT item_id, liked FROM answers WHERE liked IS NOT NULL")
    assert dict(answered) == {first[0]: True, first[1]: False}
