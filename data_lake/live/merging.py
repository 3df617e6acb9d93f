"""Live events beside a shop's export, without those that the export brings too."""

from collections import deque
from collections.abc import Mapping
from datetime import timedelta

import polars as pl

from winnowrec.data_lake.prepare.event_types import PURCHASE, RETURN, meaning
from winnowrec.data_lake.prepare.people import sessions_stand_for_users
from winnowrec.data_lake.prepare.splits import SPLITS
from winnowrec.data_lake.sources.raw import completed

# An export may have local times, or only dates.
_SLACK = timedelta(hours=36)
_OPTIONAL = pl.Schema({"order_id": str, "session_id": str, "event": str, "quantity": float})
_WHAT = ["item_id", "kind"]
_TIME = pl.col("timestamp")


def with_live_events(
    exported: pl.DataFrame, live: pl.DataFrame, weights: Mapping[str, float]
) -> pl.DataFrame:
    """The export's rows come first, as they are."""
    if live.is_empty():
        return exported
    if exported["timestamp"].has_nulls():  # a split by time needs a time in every row
        live = live.with_columns(timestamp=pl.lit(None, live.schema["timestamp"]))
    else:  # what an export of the last n days has let go stays gone
        live = live.filter(pl.lit(exported["timestamp"].min()) - _SLACK <= _TIME)
    new = live[_not_exported(exported, live, weights)].drop("number")
    if exported["split"].count():
        new = new.with_columns(split=pl.lit("train", SPLITS))
    if "event" in exported:
        new = new.with_columns(pl.col("event").fill_null(PURCHASE))
    filled = [column.name for column in new if column.count()]
    both = pl.concat([exported, new.select(filled)], how="diagonal_relaxed")
    if sessions_stand_for_users(exported):  # however many people sign in live
        return both.with_columns(pl.coalesce("user_id", "session_id"))
    return both


def _not_exported(
    exported: pl.DataFrame, live: pl.DataFrame, weights: Mapping[str, float]
) -> pl.Series:
    """The places of those in `live`. The surest signs of being the same are tried first."""
    exported = exported.filter(pl.col("item_id").is_in(live["item_id"].implode()))
    theirs, ours = (_comparable(rows, weights) for rows in (exported, live))
    if ours["order_id"].is_in(theirs["order_id"].implode()).any():
        # Both name orders alike, so the id decides. A line is its order's, however it was split.
        by_order = [*_WHAT, "order_id"]
        ours, theirs = ours.join(theirs, by_order, "anti"), theirs.join(ours, by_order, "anti")
        settled = ours.filter(pl.col("order_id").is_not_null(), kind=PURCHASE)
        ours = ours.join(settled, "index", "anti")
    else:
        settled = ours.clear()
    for who, nulls_equal in (("session_id", False), ("user_id", True)):
        our_places, their_places = _paired(ours, theirs, [*_WHAT, who], nulls_equal)
        ours = ours.filter(~pl.col("index").is_in(our_places))
        theirs = theirs.filter(~pl.col("index").is_in(their_places))
    # Whoever bought as a guest may be in the export by name.
    bought = ours.filter(pl.col("user_id").is_null(), kind=PURCHASE)
    ours = ours.filter(~pl.col("index").is_in(_paired(bought, theirs, _WHAT, False)[0]))
    return pl.concat([settled["index"], ours["index"]]).sort()


def _comparable(rows: pl.DataFrame, weights: Mapping[str, float]) -> pl.DataFrame:
    rows = completed(rows, _OPTIONAL)
    names = rows["event"].unique().drop_nulls()
    kinds = {name: meaning(name, weights).kind for name in names}
    kind = pl.col("event").replace(kinds).fill_null(PURCHASE)
    kind = pl.when(pl.col("rating").is_null()).then(kind).otherwise(pl.lit("rating"))
    is_return = (kind == PURCHASE) & (pl.col("quantity") < 0)
    return rows.select(
        "user_id",
        "session_id",
        "item_id",
        order_id=pl.col("order_id").str.strip_prefix("#"),
        kind=pl.when(is_return).then(pl.lit(RETURN)).otherwise(kind),
        seconds=_TIME.dt.epoch("s").fill_null(0),
    ).with_row_index()


def _paired(
    ours: pl.DataFrame, theirs: pl.DataFrame, keys: list[str], nulls_equal: bool
) -> tuple[list[int], list[int]]:
    """One to one, within the slack. Taking the earliest first leaves the fewest over."""
    sides = [rows.sort("seconds").group_by(keys).agg("index", "seconds") for rows in (ours, theirs)]
    groups = sides[0].join(sides[1], keys, nulls_equal=nulls_equal).drop(keys)
    slack, our_places, their_places = _SLACK.total_seconds(), [], []
    for places, times, other_places, other_times in groups.iter_rows():
        others = deque(zip(other_times, other_places, strict=True))
        for place, time in zip(places, times, strict=True):
            while others and others[0][0] < time - slack:
                others.popleft()
            if others and others[0][0] <= time + slack:
                our_places.append(place)
                their_places.append(others.popleft()[1])
    return our_places, their_places
