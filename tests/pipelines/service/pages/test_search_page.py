"""The search page in a real browser."""

import re
import time

import pytest
from playwright.sync_api import expect

from tests.pipelines.service.pages.odd_shop import ODD_USER, title
from tests.shops import rows_of

pytestmark = pytest.mark.slow


def button(within, name):
    return within.get_by_role("button", name=re.compile(f"^{name}"))


def card(page, place):
    return page.locator("#shown li").nth(place)


def ids(page, part="#shown li"):
    return page.locator(part).evaluate_all("cards => cards.map(card => card.dataset.item)")


def at_round(page, number):
    expect(page.locator("#round")).to_have_text(f"Round {number}")
    expect(page.locator("#round")).to_be_visible()


def start(page, user=""):
    page.get_by_label("User", exact=True).fill(user)
    with page.expect_response("**/searches"):
        button(page, "Start").click()


def saved(page):
    expect(page.get_by_role("status")).to_have_text("Saved.")


def stored(http, page):
    return http.get(f"datasets/shop/searches/{page.url.rpartition('/')[2]}").json()


@pytest.fixture
def page(page):
    page.goto("/")
    expect(page.get_by_label("Dataset")).to_have_value("shop")
    start(page)
    at_round(page, 1)
    return page


def test_cards_describe_their_items_in_text_and_fit_a_phone(page):
    start(page, ODD_USER)
    at_round(page, 1)
    first = ids(page)[0]
    expect(page.locator("#shown .title")).to_have_text([title(one) for one in ids(page)])
    expect(card(page, 0)).to_contain_text(re.compile(r"<u>kind \d\s+Holds 5 < 6 cups\s+\d+\.50"))
    expect(card(page, 0).locator("item-image")).to_have_text("IS")
    expect(card(page, 0).locator(".dislike")).to_have_accessible_name(f"Dislike {title(first)}")
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_each_mark_is_saved_as_it_is_made_and_can_be_taken_back(page, odd_shop):
    first = ids(page)
    query = f"SELECT item_id, liked FROM answers WHERE search_id = '{page.url[-40:]}'"
    for place, name in ((0, "Like"), (1, "Like"), (1, "Dislike"), (2, "Like"), (2, "Like")):
        button(card(page, place), name).click()
    saved(page)
    page.reload()
    expect(page.locator("[aria-pressed=true]")).to_have_text(["Like", "Dislike"])
    assert dict(rows_of(odd_shop, query)) == dict.fromkeys(first) | {
        first[0]: True,
        first[1]: False,
    }
    button(page, "Next round").click()
    at_round(page, 2)
    assert (ids(page, "#liked li"), set(ids(page)) & set(first)) == (first[:1], set())
    button(page, "Remove").click()
    saved(page)
    assert rows_of(odd_shop, f"{query} AND liked IS NOT NULL") == [(first[1], False)]


def test_marks_that_wait_their_turn_are_sent_on_leaving(page, http):
    path, first = f"datasets/shop/searches/{page.url[-40:]}", ids(page)
    page.evaluate("() => { const real = fetch; fetch = () => new Promise(() => (fetch = real)) }")
    for place in (0, 1):  # the first request hangs, and the second waits for it
        button(card(page, place), "Like").click()
    page.goto("/docs")
    deadline = time.monotonic() + 30
    while http.get(path).json()["marks"] != dict.fromkeys(first[:2], True):
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_back_and_a_pasted_url_lead_to_their_own_search(page, http):
    first_url, first = page.url, ids(page)
    start(page, "u2")
    at_round(page, 1)
    second_url, second = page.url, ids(page)
    page.go_back()
    expect(card(page, 0)).to_have_attribute("data-item", first[0])
    assert (page.url, ids(page)) == (first_url, first) != (second_url, second)
    page.goto(second_url)
    expect(page.get_by_label("User", exact=True)).to_have_value("u2")
    button(card(page, 0), "Like").click()
    saved(page)
    assert stored(http, page)["marks"] == {second[0]: True}


def test_a_double_click_is_one_round_even_if_the_reply_comes_between_its_clicks(page, http):
    button(page, "Next round").hover()
    for count in (1, 2):
        page.mouse.down(click_count=count)
        page.mouse.up(click_count=count)
        at_round(page, 2)
    expect(button(page, "Next round")).to_be_enabled()
    assert stored(http, page)["round"] == 2


def test_the_wait_shows_and_a_mark_made_in_it_counts(page, http):
    first, held = ids(page), []
    page.route("**/answers", lambda route: held.append(route))
    button(page, "Next round").click()
    expect(page.get_by_role("status")).to_have_text("Choosing the next round…")
    page.keyboard.press("Enter")
    button(card(page, 3), "Like").click()
    [request] = held
    request.continue_()
    at_round(page, 2)
    saved(page)
    assert (ids(page, "#liked li"), stored(http, page)["round"]) == ([first[3]], 2)


def test_a_tab_catches_up_with_another_and_keeps_its_mark(page):
    first, other = ids(page), page.context.new_page()
    other.goto(page.url)
    button(other, "Next round").click()
    at_round(other, 2)
    button(page, "Next round").click()
    at_round(page, 2)
    expect(page.get_by_role("alert")).to_be_empty()
    second = ids(page)
    assert second == ids(other) != first
    button(other, "Next round").click()
    at_round(other, 3)
    button(card(page, 0), "Like").click()
    expect(page.get_by_role("status")).to_have_text("This search had gone on to round 3.")
    assert (ids(page), ids(page, "#liked li")) == (ids(other), second[:1])


def test_a_lost_reply_loses_no_round_and_an_outage_no_mark(page, http):
    def lose_the_reply(route):
        http.post(route.request.url, json=route.request.post_data_json).raise_for_status()
        route.abort()

    page.route("**/answers", lose_the_reply, times=1)
    button(page, "Next round").click()
    at_round(page, 2)
    page.context.set_offline(True)
    button(page, "Next round").click()
    expect(page.get_by_role("alert")).to_have_text("The service cannot be reached. Try again.")
    button(card(page, 0), "Like").click()
    expect(page.get_by_role("alert")).to_contain_text("Your marks will be saved")
    page.context.set_offline(False)
    saved(page)
    state = stored(http, page)
    assert (state["round"], state["marks"]) == (2, {ids(page)[0]: True})


def test_next_round_is_at_hand_on_a_phone_and_by_keyboard(page):
    next_round = button(page, "Next round")
    for _ in range(19):
        page.keyboard.press("Tab")
        expect(next_round).to_be_in_viewport(ratio=1)
    focused, bar = (page.locator(part).bounding_box() for part in (":focus", "#bar"))
    assert focused["y"] + focused["height"] <= bar["y"]
    last = ids(page)[-1]
    for key in ("Space", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    at_round(page, 2)
    expect(page.locator("#round")).to_be_focused()
    expect(page.locator("#round")).to_be_in_viewport()
    assert ids(page, "#liked li") == [last]
    expect(next_round).to_be_enabled()
    page.keyboard.press("Control+Enter")
    at_round(page, 3)


def test_an_unknown_user_gets_plain_words_and_no_stale_round(page):
    before = ids(page)
    start(page, "<b>nobody")
    expect(page.get_by_role("alert")).to_have_text(
        "Unknown user '<b>nobody': shop has no history to start from. "
        "Check the id, or start with no user."
    )
    expect(button(page, "(Like|Next round)")).to_have_count(0)
    page.go_back()
    at_round(page, 1)
    assert ids(page) == before
