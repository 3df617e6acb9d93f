"""The training events, by index."""

import math

import polars as pl

from winnowrec.data_lake.prepare.event_log import GUEST, user_or_guest
from winnowrec.data_lake.prepare.id_index import IdIndex
from winnowrec.data_lake.sources.raw import completed
from winnowrec.data_lake.storage.store import Artifact

_PAIR = ["user_id", "item_id"]
_OPTIONAL = pl.Schema({"order_id": pl.String, "session_id": pl.String, "quantity": pl.Float64})


def event_columns(
    stored: Artifact, train: pl.DataFrame, users: IdIndex, items: IdIndex
) -> pl.DataFrame:
    """The fields of `Events`, for the pairs in `train`, so that noise reaches them too."""
    rows = completed(stored.scan("events").filter(split="train").collect(), _OPTIONAL)
    rows = rows.with_columns(user_or_guest(rows.columns))
    kept = rows.join(train, _PAIR, "semi", maintain_order="left")
    added = train.join(rows, _PAIR, "anti", maintain_order="left")
    rows = pl.concat([kept, added], how="diagonal").sort(
        "user_id", "timestamp", maintain_order=True
    )
    order = pl.concat_str("user_id", pl.coalesce("order_id", "session_id"), separator=GUEST)
    return rows.select(
        users=users.indices(rows["user_id"]).cast(pl.Int64),
        items=items.indices(rows["item_id"]).cast(pl.Int64),
        seconds=pl.col("timestamp").dt.epoch("s").cast(pl.Float64).fill_null(math.nan),
        orders=order.rank("dense").cast(pl.Int64).fill_null(0) - 1,
        strengths=pl.col("strength").cast(pl.Float32),
        quantities=pl.col("quantity").fill_null(1).cast(pl.Float32),
        is_like="is_positive",
    )
