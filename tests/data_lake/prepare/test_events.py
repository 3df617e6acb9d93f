"""Orders, types of event, returns, guests and repeats."""

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.prepare.interactions import InteractionSettings, prepare
from winnowrec.data_lake.sources.raw import INTERACTIONS, conform

COLUMNS = ["user_id", "item_id", "timestamp", "event", "quantity", "order_id"]
FILLER = [("z", f"z{n}", n, "purchase", 1, None) for n in range(0, 100, 2)]
"""Someone with targets in every split."""
KINDS = ["purchase", "purchase", "view", "impression", "dislike", "return"]
logs = st.lists(
    st.tuples(
        st.sampled_from([*"abc", None]),
        st.sampled_from("ijklmn"),
        st.integers(0, 99),
        st.sampled_from(KINDS),
        st.integers(1, 3),
        st.sampled_from([None, *"opq"]),
    ),
    max_size=30,
)


def prepared(rows, weights=None, **settings):
    table = pl.DataFrame(
        [(*row, None, None, None)[:6] for row in (*FILLER, *rows)],
        COLUMNS,
        orient="row",
        infer_schema_length=None,
    )
    table = conform(table.cast({"quantity": pl.Float64, "order_id": pl.String}), INTERACTIONS)
    return prepare(table, InteractionSettings(**settings), is_dump=False, weights=weights or {})


@pytest.mark.parametrize(
    ("events", "is_liked", "count"),
    [
        ("purchase view", True, 2),
        ("view purchase purchase", True, 3),
        ("impression", False, 0),
        ("view impression", True, 1),
        ("purchase dislike view", False, 2),
        ("dislike purchase", True, 1),
        ("view purchase return view", False, 2),
        ("purchase purchase return", True, 1),
        ("purchase:10 return:2", True, 1),
        ("purchase:2 purchase:3 purchase:-5", False, 0),
        ("return:5 purchase", True, 1),
        ("purchase:0", False, 0),
    ],
)
def test_what_a_users_events_on_an_item_come_to(events, is_liked, count):
    steps = [(*step.split(":"), "1")[:2] for step in events.split()]
    rows = [("u", "a", n, kind, float(size)) for n, (kind, size) in enumerate(steps)]
    [row] = prepared(rows, split="random").tables["interactions"].filter(user_id="u").to_dicts()
    assert (row["is_positive"], row["count"]) == (is_liked, count)


def test_types_of_event_are_known_by_their_usual_names_and_no_other_is_guessed():
    names = [
        "Order Completed",
        "AddToCart",
        "add_to_wishlist",
        "view_item",
        "view_item_list",
        "preview",
    ]
    rows = [("u", str(n), n, name) for n, name in enumerate(names)]
    found = prepared(rows)
    mine = found.tables["events"].filter(user_id="u")
    assert mine["strength"].to_list() == pytest.approx([1, 0.5, 0.3, 0.1, 0, 0])
    assert "unknown: 'preview' (1 rows)" in found.record.notes[1]
    mine = prepared(rows, {"preview": 0.2, "cart": 0.7, "View Item": 0}).tables["events"]
    assert mine["strength"][:6].to_list() == pytest.approx([1, 0.7, 0.3, 0, 0, 0.2])
    with pytest.raises(InputError, match=r"unknown: 'kauf' .* --event kauf=0\.1"):
        prepared([("u", str(n), n, "kauf") for n in range(60)])


@given(logs, st.sampled_from(["user-time", "time", "leave-last-out"]), st.booleans())
def test_no_split_by_time_cuts_an_order_and_every_row_is_an_event(rows, method, repeats):
    tables = prepared(rows, split=method, allow_repeats=repeats, shares=(40, 30, 30)).tables
    assert len(tables["events"]) == len(rows) + len(FILLER)
    lines = tables["events"].filter(pl.col("event") != "return").drop_nulls("order_id")
    assert lines.n_unique(["user_id", "order_id"]) == lines.n_unique(
        ["user_id", "order_id", "split"]
    )
    pairs = {row[:2] for row in (*rows, *FILLER) if row[0]}
    assert sorted(tables["interactions"].select("user_id", "item_id").rows()) == sorted(pairs)


@given(logs, st.sampled_from(KINDS), st.sampled_from(["user-time", "time", "leave-last-out"]))
def test_a_later_event_on_a_training_item_changes_no_training_row(rows, kind, method):
    def training(rows):
        tables = prepared(rows, split=method).tables
        found = [tables[name] for name in ("interactions", "guests") if name in tables]
        return pl.concat(found).filter(pl.col("strength") != 0, split="train").drop("source_row")

    if kind != "return" or method == "time":  # in a user's own time it goes with its purchase
        assert training([*rows, ("z", "z0", 1000, kind)]).equals(training(rows))


def test_a_return_after_the_cut_leaves_training_alone_but_is_known_when_serving():
    tables = prepared([("z", "z0", 1000, "return")], split="time").tables
    liked = [
        tables[name].filter(item_id="z0")["is_positive"].item()
        for name in ("interactions", "histories")
    ]
    assert liked == [True, False]


def test_guests_are_no_users_and_only_their_earlier_orders_train():
    rows = [
        (None, item, time, "purchase", 1, order)
        for order, time in (("o", 1), ("p", 99))
        for item in "ab"
    ]
    found = prepared([*rows, (None, "c", 2, "purchase")], split="time")
    assert (found.record.users, found.record.guests) == (1, 5)
    assert [user[1:] for user in found.tables["guests"]["user_id"]] == ["o", "o"]


def test_the_k_core_leaves_other_events_without_a_split():
    rows = [("y", *row[1:]) for row in FILLER]
    events = prepared([*rows, ("u", "z0", 1, "view"), (None, "x", 1, "view")], core=2).tables[
        "events"
    ]
    assert set(events.filter(pl.col("split").is_null())["user_id"]) == {"u", None}


def test_an_impression_does_not_settle_a_pairs_split():
    rows = [
        ("u", f"i{n}", 3 * n + step, kind)
        for n in range(10)
        for step, kind in enumerate(["impression", "view", "purchase"])
    ]
    mine = prepared(rows).tables["interactions"].filter(user_id="u")
    assert (mine["split"].to_list()[-3:], set(mine["strength"])) == (
        ["train", "valid", "test"],
        {1},
    )


@pytest.mark.parametrize(
    ("steps", "is_liked", "strength"),
    [
        ([("purchase", None), ("review", 5)], True, 1),
        ([("purchase", None), ("review", 1), ("purchase", None)], False, 0.5),
        ([("purchase", 5), ("dislike", None)], False, -1),
        ([("purchase", None), ("review", 5), ("return", None)], False, -1),
        ([("purchase", 5), ("purchase", 5), ("return", None)], True, 1),
        ([("dislike", None), ("review", 5)], True, 0.5),
    ],
)
def test_a_rating_counts_until_a_dislike_or_a_return(steps, is_liked, strength):
    rows = [(*row[:4], None) for row in FILLER] + [
        ("u", "a", n, *step) for n, step in enumerate(steps)
    ]
    table = pl.DataFrame(rows, [*COLUMNS[:4], "rating"], orient="row", infer_schema_length=None)
    settings = InteractionSettings(split="random", like_threshold=4)
    found = prepare(conform(table, INTERACTIONS), settings, False).tables["interactions"]
    assert found.filter(user_id="u").select("is_positive", "strength").row(0) == (
        is_liked,
        strength,
    )


def test_a_type_that_is_weighed_as_a_purchase_can_be_returned():
    found = prepared(
        [("u", "a", 1, "SALE_LINE", 1), ("u", "a", 2, "SALE_LINE", -1)], {"SALE_LINE": 1, "veiw": 0}
    )
    assert not found.tables["interactions"].filter(user_id="u")["is_positive"].item()
    assert "No event has the type 'veiw'." in found.record.notes


def test_0_may_stand_for_no_order_and_for_no_user():
    views = prepared([("u", f"i{n}", 10 * n, "view", 1, "0") for n in range(10)], split="time")
    assert views.tables["events"].filter(user_id="u")["split"][-1] == "test"
    assert prepared([("0", f"i{n}", n, "purchase") for n in range(300)]).record.guests == 300
    assert prepared([("0", f"i{n}", n, "purchase") for n in range(60)]).record.guests == 0
