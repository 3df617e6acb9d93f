from collections import Counter
from datetime import datetime
from types import SimpleNamespace

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.prepare.event_log import k_core
from winnowrec.data_lake.prepare.interactions import InteractionSettings, prepare
from winnowrec.data_lake.prepare.splits import FORECASTING
from winnowrec.data_lake.sources.raw import INTERACTIONS, conform


def table(rows, *columns):
    frame = pl.DataFrame(rows, ["user_id", "item_id", *columns], orient="row")
    return conform(frame, INTERACTIONS)


def histories(sizes):
    """User n has items 0, 1, ... in order of time."""
    return table([(f"u{n}", f"i{i:03}", i) for n in sizes for i in range(n)], "timestamp")


def prepared(raw, is_dump=False, **settings):
    found = prepare(raw, InteractionSettings(**settings), is_dump=is_dump)
    return SimpleNamespace(
        rows=found.tables["interactions"].drop("source_row"), **dict(found.record)
    )


def counts(rows, user):
    found = Counter(rows.filter(user_id=user)["split"])
    return found["train"], found["valid"], found["test"]


def test_in_a_dump_the_latest_repeat_wins_and_then_the_last_in_the_file():
    rows = [("u", "a", 9, 1), ("u", "a", 5, 2), ("u", "b", 5, 3), ("u", "b", 5, 4)]
    raw = table([*rows, ("u", "c", 10, 5)], "timestamp", "rating")
    assert prepared(raw, True, core=1, like_threshold=0).rows["rating"].to_list() == [4, 1, 5]


def test_a_given_test_row_never_removes_a_training_row():
    rows = [("u", "a", 1, "train"), ("u", "b", 2, "valid"), ("u", "c", 3, "test")]
    result = prepared(table([*rows, ("u", "a", 9, "test")], "timestamp", "split"))
    assert result.rows["split"].to_list() == ["train", "valid", "test"]


@given(st.sets(st.tuples(st.integers(0, 7), st.integers(0, 7)), min_size=1), st.integers(1, 4))
def test_k_core_equals_peeling_one_row_at_a_time(pairs, k):
    left = set(pairs)
    while thin := [p for p in left if any(sum(q[s] == p[s] for q in left) < k for s in (0, 1))]:
        left.remove(thin[0])
    kept = k_core(pl.DataFrame(sorted(pairs), ["user_id", "item_id"], orient="row"), k)
    assert set(kept.rows()) == left


@pytest.mark.parametrize("method", ["random", "user-time"])
def test_a_user_is_split_by_the_papers_rule(method):
    expected = {
        1: (1, 0, 0), 2: (1, 0, 1), 3: (1, 1, 1), 9: (7, 1, 1), 10: (8, 1, 1), 14: (12, 1, 1),
        15: (12, 1, 2), 20: (16, 2, 2), 35: (28, 3, 4), 100: (80, 10, 10),
    }  # fmt: skip
    rows = prepared(histories(expected), split=method).rows
    assert {size: counts(rows, f"u{size}") for size in expected} == expected


def test_shares_and_leave_last_out():
    assert counts(prepared(histories([100]), shares="70,10,20").rows, "u100") == (70, 10, 20)
    rows = prepared(histories([50]), split="leave-last-out").rows
    assert rows["split"].to_list() == ["train"] * 48 + ["valid", "test"]


def test_a_split_by_time_never_parts_rows_of_one_moment():
    rows = [(f"u{user}", f"i{day}", day) for user in range(7) for day in range(23)]
    result = prepared(table(rows, "timestamp"), split="time").rows
    assert result.group_by("timestamp").agg(pl.col("split").n_unique())["split"].max() == 1
    assert counts(result, "u0") == (19, 2, 2)
    assert result.sort("timestamp")["split"].is_sorted()


def test_a_cold_item_is_in_one_split_only():
    rows = prepared(histories([100, 99, 98]), split="cold-item").rows
    by_item = rows.unique(["item_id", "split"])
    assert Counter(by_item["split"]) == {"train": 80, "valid": 10, "test": 10}


@pytest.mark.parametrize("method", ["random", "user-time", "time", "leave-last-out", "cold-item"])
def test_the_files_order_does_not_matter_even_with_equal_times(method):
    raw = histories([40, 41, 42]).with_columns(pl.col("timestamp").dt.truncate("2us"))
    shuffled = raw.sample(fraction=1, shuffle=True, seed=1)
    assert prepared(raw, split=method).rows.equals(prepared(shuffled, split=method).rows)


def test_the_split_has_a_seed_of_its_own():
    first, other = (prepared(histories([50]), split="random", split_seed=s).rows for s in (0, 1))
    assert not first.equals(other)


def test_defaults_follow_the_kind_of_source():
    timed = histories(range(6, 12))
    given_split = timed.with_columns(prepared(timed.sort("user_id")).rows["split"])
    cases = [
        (timed, True, ("random", 5)),
        (timed, False, ("user-time", 1)),
        (timed.with_columns(timestamp=pl.lit(None, pl.Datetime)), False, ("random", 1)),
        (given_split, True, ("given", 1)),
    ]
    for raw, is_dump, expected in cases:
        result = prepared(raw, is_dump)
        assert (result.split_method, result.core) == expected


@pytest.mark.parametrize(
    ("scale", "settings", "liked"),
    [
        ([1, 3.5, 4, 5, None], {}, {4, 5, None}),
        ([1, 7, 8, 10], {}, {8, 10}),
        ([0, 1], {}, {1}),
        ([1, 3, 5], {"like_threshold": 3}, {3, 5}),
        ([1, 3, 5], {"is_dump": True, "core": 1}, {1, 3, 5}),
    ],
)
def test_which_ratings_are_likes(scale, settings, liked):
    raw = histories([120]).with_columns(rating=pl.Series(scale * 60, dtype=pl.Float64)[:120])
    assert set(prepared(raw, **settings).rows.filter("is_positive")["rating"]) == liked


def threshold_of(training, held_out):
    splits = ["train"] * len(training) + ["valid", "test"]
    rows = zip([*training, held_out, held_out], splits, strict=True)
    raw = [("u", str(n), float(rating), split) for n, (rating, split) in enumerate(rows)]
    return prepared(table(raw, "rating", "split")).like_threshold


@pytest.mark.parametrize(
    ("ratings", "threshold"),
    [
        *(([2, 4, 4, 5] * 2 + [stray], 4) for stray in (5.5, 6, 10, 50, 99)),
        ([2, 4, 4, 5] * 8 + [6, 10, 50, 99], 4),
        ([1, 2, 3, 4, 5] * 2000 + [6, 10, 50, 99] * 25, 4),
        ([1, 2, 3, 4] * 8 + [5, 6], 4),
        ([0.5, 2.5, 3.5, 4, 4.5] * 8 + [45], 4),
        ([0, 1] * 20 + [5], 0.8),
        ([*range(1, 10)] * 500 + [10, 99], 8),
        ([*range(96)] * 50 + [100, 999], 80),
        # None of these has a stray.
        ([*range(1, 10)] * 3 + [10], 8),
        ([*range(1, 10)] * 500 + [10], 8),
        ([2, 3, 4, 5] * 22 + [6] * 7 + [7, 7, 8, 9, 10], 8),
        ([0] * 1000 + [*range(1, 11)], 8),
        ([*range(45)] * 100 + [100], 80),
        ([*range(1, 8)] * 10, 5.6),
        ([1] * 100 + [5], 4),
    ],
)
def test_a_few_strays_do_not_move_the_scale_and_a_rare_top_does(ratings, threshold):
    assert threshold_of(ratings, held_out=max(ratings)) == threshold


def test_held_out_ratings_do_not_move_the_scale():
    assert threshold_of([2, 4, 5], held_out=10) == 4


def test_what_cannot_be_split_is_refused_with_the_cause():
    with pytest.raises(InputError, match=r"5-core .* is empty.*--core"):
        prepared(histories([9]), core=5)
    with pytest.raises(InputError, match="no liked valid row"):
        prepared(histories([2]))
    half_timed = table([("u", "a", datetime(2024, 1, 1)), ("u", "b", None)], "timestamp")
    with pytest.raises(InputError, match="1 of 2 rows have none"):
        prepared(half_timed)


def test_equal_times_favour_no_item():
    rows = [(f"u{user}", f"{item:02}", 1) for user in range(500) for item in range(10)]
    held_out = Counter(prepared(table(rows, "timestamp")).rows.filter(split="test")["item_id"])
    assert len(held_out) == 10
    assert max(held_out.values()) < 75


@given(
    st.lists(st.tuples(st.integers(0, 5), st.integers(0, 14), st.integers(0, 9)), max_size=80),
    st.sampled_from(["random", "user-time", "time", "leave-last-out", "cold-item"]),
)
def test_any_split_keeps_each_pair_once_and_the_past_before_the_future(extra, method):
    rows = [(9, n, n) for n in range(20)] + extra
    result = prepared(table(rows, "timestamp"), split=method, shares=(50, 25, 25))
    found = result.rows.select(pl.col("user_id", "item_id").cast(pl.Int64))
    assert sorted(found.rows()) == sorted({row[:2] for row in rows})
    assert result.repeats == len(rows) - len(found)
    if method in FORECASTING:
        in_time = pl.col("split").to_physical().cast(pl.Int8).sort_by("timestamp", "split")
        steps = in_time.diff() if method == "time" else in_time.diff().over("user_id")
        assert result.rows.select(steps.min()).item() >= 0
