"""The lake's events, by index."""

import math

import polars as pl

from winnowrec.data_lake.prepare.event_log import GUEST, user_or_guest
from winnowrec.data_lake.prepare.id_index import IdIndex
from winnowrec.data_lake.sources.raw import completed
from winnowrec.models.events import DAY_SECONDS, Events

_SECONDS = pl.col("timestamp").dt.epoch("ms") / 1000
_STRAY_SHARE, _STRAY_GAP_DAYS = 0.01, 7
_OPTIONAL = pl.Schema(
    {"order_id": pl.String, "session_id": pl.String, "quantity": pl.Float64, "strength": pl.Float32}
)


def indexed_events(
    log: pl.LazyFrame,
    pairs: pl.DataFrame,
    users: IdIndex,
    items: IdIndex,
    end: float,
    shares_end: bool,
) -> Events:
    """Those of these summarised pairs, so that noise reaches them too. A pair with none is one.

    No event is later than `end`, nor a like if a dislike or a return has overruled it.
    """
    rows = completed(log.collect(), _OPTIONAL).with_columns(pl.col("strength").fill_null(1))
    rows = rows.filter(pl.col("strength") != 0).with_columns(user_or_guest(rows.columns))
    rows, pairs = (_numbered(table, users, items) for table in (rows, pairs))
    verdicts = pairs.select("pair", stands="is_positive")
    kept = rows.join(verdicts, "pair", maintain_order="left")
    kept = kept.with_columns(pl.col("is_positive") & pl.col("stands"))
    added = pairs.join(rows.select("pair"), "pair", "anti", maintain_order="left")
    rows = pl.concat([kept, added], how="diagonal")
    order = pl.concat_str("user_id", pl.coalesce("order_id", "session_id"), separator=GUEST)
    columns = rows.select(
        users=pl.col("pair") // len(items),
        items=pl.col("pair") % len(items),
        seconds=_SECONDS,
        orders=order.rank("dense").cast(pl.Int64).fill_null(0) - 1,
        strengths=pl.col("strength").cast(pl.Float32),
        quantities=pl.col("quantity").fill_null(1).cast(pl.Float32),
        is_like="is_positive",
    )
    columns = columns.sort("users", "seconds", maintain_order=True)
    columns = columns.with_columns(pl.col("seconds").clip(upper_bound=end).fill_null(math.nan))
    arrays = {column.name: column.to_numpy() for column in columns}
    return Events((len(users), len(items)), **arrays, now=end if shares_end else math.nan)


def _numbered(rows: pl.DataFrame, users: IdIndex, items: IdIndex) -> pl.DataFrame:
    """`pair` stands for both ids, and is far quicker to join on. It is null if one is unknown."""
    first = users.indices(rows["user_id"]).cast(pl.Int64) * len(items)
    return rows.with_columns(pair=first + items.indices(rows["item_id"]).cast(pl.Int64))


def end_of(log: pl.LazyFrame) -> float:
    """The latest time, but for a few rows long after the others, as a mistyped year makes."""
    times = log.select(_SECONDS.drop_nulls()).collect().to_series()
    last = times.top_k(int(len(times) * _STRAY_SHARE) + 1).sort()
    gaps = (last.diff(null_behavior="drop") > _STRAY_GAP_DAYS * DAY_SECONDS).arg_true()
    return float(last[gaps[0] if len(gaps) else -1]) if len(last) else math.nan
