"""The lake's events, by index."""

import math

import polars as pl

from winnowrec.data_lake.prepare.event_log import GUEST, user_or_guest
from winnowrec.data_lake.prepare.id_index import IdIndex
from winnowrec.data_lake.sources.raw import completed
from winnowrec.models.events import Events

_PAIR = ["user_id", "item_id"]
_OPTIONAL = pl.Schema(
    {"order_id": pl.String, "session_id": pl.String, "quantity": pl.Float64, "strength": pl.Float32}
)


def indexed_events(
    log: pl.LazyFrame, pairs: pl.DataFrame, users: IdIndex, items: IdIndex, now: float
) -> Events:
    """Those of these summarised pairs, so that noise reaches them too. A pair with none is one."""
    rows = completed(log.collect(), _OPTIONAL).with_columns(pl.col("strength").fill_null(1))
    rows = rows.filter(pl.col("strength") != 0).with_columns(user_or_guest(rows.columns))
    kept = rows.join(pairs, _PAIR, "semi", maintain_order="left")
    added = pairs.join(rows, _PAIR, "anti", maintain_order="left")
    rows = pl.concat([kept, added], how="diagonal")
    order = pl.concat_str("user_id", pl.coalesce("order_id", "session_id"), separator=GUEST)
    columns = rows.select(
        users=users.indices(rows["user_id"]).cast(pl.Int64),
        items=items.indices(rows["item_id"]).cast(pl.Int64),
        seconds=pl.col("timestamp").dt.epoch("ms") / 1000,
        orders=order.rank("dense").cast(pl.Int64).fill_null(0) - 1,
        strengths=pl.col("strength").cast(pl.Float32),
        quantities=pl.col("quantity").fill_null(1).cast(pl.Float32),
        is_like="is_positive",
    )
    columns = columns.sort("users", "seconds", maintain_order=True)
    columns = columns.with_columns(pl.col("seconds").fill_null(math.nan))
    arrays = {column.name: column.to_numpy() for column in columns}
    return Events((len(users), len(items)), **arrays, now=now)


def latest_seconds(log: pl.LazyFrame) -> float:
    latest = log.select(pl.col("timestamp").max().dt.epoch("ms") / 1000).collect().item()
    return math.nan if latest is None else float(latest)
