"""Each signal, on logs small enough to work out by hand."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array

from tests.models.recommenders.blend.shops import data_of, events_of
from winnowrec.models.neighbours import item_counts
from winnowrec.models.recommenders.blend.signals import meetings
from winnowrec.models.recommenders.blend.signals.reading import Shortlist
from winnowrec.models.recommenders.blend.signals.repeats import Repeats, repeat_rates
from winnowrec.models.recommenders.blend.signals.trends import Trends, latest_sales
from winnowrec.models.recommenders.blend.windows import earlier_windows


def read(signal, events):
    """Each column for every user and item."""
    users, items = events.shape
    shortlist = Shortlist(np.tile(np.arange(items), (users, 1)), items)
    columns = signal(SimpleNamespace(events=events)).columns(shortlist)
    return {name: np.broadcast_to(values, events.shape) for name, values in columns.items()}


def test_repeats_count_orders_gaps_and_views():
    bought = [(0, 0, 10), (0, 0, 10), (0, 0, 31), (0, 0, 52), (0, 1, 52), (1, 0, 5)]
    events = events_of([*bought, (0, 2, 59, 0.1), (0, 1, 55, -1)], 2, 4, today=66)
    found = {
        name: values[0]
        for name, values in read(Repeats(repeat_rates(events, 1), 1, 9), events).items()
    }
    assert found["own_orders"].tolist() == [3, 1, 0, -1]
    assert (found["own_gap"][0], found["own_days_since"][0]) == (21, 14)
    assert found["own_overdue"][0] == pytest.approx(14 / 21)
    assert found["own_weak_7d"][:3].tolist() == [0, 0, 0.5]
    assert found["own_against"][:3].tolist() == [0, 1, 0]
    assert (found["user_steps"][0], found["user_days_away"][0]) == (5, 7)
    assert found["item_repeat_rate"][0] > found["item_repeat_rate"][1]


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 4), st.integers(0, 30)), min_size=1))
def test_trends_are_the_decayed_sales_up_to_each_users_last_event(rows):
    events = events_of(rows, 4, 5)
    found = read(Trends(latest_sales(events), lambda: events), events)["sales_10d"]
    for user in {row[0] for row in rows}:
        moment = max(day for who, _, day in rows if who == user)
        sales = np.zeros(5)
        for _, item, day in rows:
            sales[item] += (day <= moment) * 0.5 ** ((moment - day) / 10)
        shares = sales.clip(min=np.exp(-4)) / sales.sum()
        np.testing.assert_allclose(np.exp(found[user]), shares, rtol=1e-3)


def test_transitions_have_a_direction_and_stay_within_a_user():
    events = events_of([(0, 0, 1), (0, 1, 2), (0, 2, 3), (1, 3, 4), (1, 4, 5)], 2, 5)
    signal = meetings.Meetings(meetings.transitions(events))
    tables = dict(zip(signal.names, signal.stacked.toarray().reshape(-1, 5, 5), strict=True))
    found = read(signal, events)
    np.testing.assert_allclose(found["before_last"], tables["before"][[2, 4]])
    faded = np.array([0.49, 0.7, 1]) / 2.19
    np.testing.assert_allclose(found["after_history"][0], faded @ tables["after"][:3], rtol=1e-6)
    assert np.argwhere(tables["next"]).tolist() == [[0, 1], [1, 2], [3, 4]]
    assert tables["after"][0, 2] == pytest.approx(0.7 * tables["after"][0, 1])
    np.testing.assert_allclose(tables["before"], tables["after"].T)


def test_a_recent_order_joins_its_items_more_than_an_old_one():
    events = events_of([(0, 0, 1), (0, 1, 1), (1, 0, 300), (1, 2, 300), (1, 3, 299)], 2, 4)
    partners = meetings.ordered_together(events).toarray()[0]
    assert partners[2] > 3 * partners[1] > 0 == partners[3]


@pytest.mark.parametrize("block", [5, 10**6])
def test_pair_counts_are_each_rows_largest_in_any_blocks(block, monkeypatch):
    monkeypatch.setattr(item_counts, "_BLOCK_PRODUCTS", block)
    random = np.random.default_rng(0)
    rows = (random.random((30, 12)) * (random.random((30, 12)) < 0.3)).astype(np.float32)
    expected = rows.T @ rows * (1 - np.eye(12))
    expected[expected < np.sort(expected)[:, -3:-2]] = 0
    found = item_counts.pair_counts(csr_array(rows), csr_array(rows), 3)
    np.testing.assert_allclose(found.toarray(), expected, rtol=1e-5)


def test_an_earlier_window_shows_nothing_after_its_moment():
    rows = [(user, day, day) for user in range(3) for day in range(100)]
    windows = list(earlier_windows(data_of(events_of(rows, 3, 100, today=99)), 3))
    assert len(windows) == 3
    for past, window in windows:
        last = past.events.items.max()
        assert past.likes.columns.max() == last == window.targets.columns.min() - 1
        assert 9 <= window.targets.lengths[0] <= 11


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 4), st.integers(0, 30)), min_size=1))
def test_the_latest_trends_are_the_running_sums_at_their_end(rows):
    events = events_of(rows, 4, 6)
    trends = Trends(latest := latest_sales(events), lambda: events)
    for name, values in trends._at(np.arange(6), latest["end"][None]).items():
        assert latest[name] == pytest.approx(values, abs=1e-3), name
