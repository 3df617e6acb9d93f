"""What one row or file of a shop's says of the lines in another."""

from collections.abc import Iterator, Sequence
from datetime import datetime

import polars as pl

from .intake import Intake
from .raw import INTERACTIONS, completed

OF_AN_ORDER = ("user_id", "timestamp", "is_void")
"""Exports may give these only on an order's first line, or in a file of orders."""
_LINE = ["order_id", "item_id"]
_OF_A_ROW = (*INTERACTIONS, "order_id", "session_id", "event", "quantity")


def filled_in(rows: pl.DataFrame, orders: pl.DataFrame) -> pl.DataFrame:
    """Each line's gaps in `OF_AN_ORDER`, from any row of `orders` with its order_id."""
    for name in OF_AN_ORDER if "order_id" in rows else ():
        if name in orders and (name not in rows or rows[name].has_nulls()):
            rows = completed(rows, pl.Schema({name: orders.schema[name]}))
            lacking = rows.select(pl.col("order_id").filter(pl.col(name).is_null()).unique())
            known = (
                orders.select("order_id", name)
                .drop_nulls()
                .join(lacking, "order_id", "semi")
                .unique()
            )
            # Order numbers that start again for each user or day say nothing.
            known = known.filter(pl.col("order_id").is_unique())
            if len(known):
                found = rows["order_id"].replace_strict(*known, default=None)
                rows = rows.with_columns(rows[name].fill_null(found))
    return rows


def usable(
    files: Sequence[pl.DataFrame], orders: pl.DataFrame | None, intake: Intake
) -> Iterator[pl.DataFrame]:
    """Each file's rows that count. A later file may cancel an earlier one's order."""
    if orders is not None:
        known = (
            pl.col("order_id").is_in(orders["order_id"].implode()) | pl.col("user_id").is_not_null()
        )
        others = "lines whose order is not in the orders file"
        files = [
            filled_in(intake.kept(f, known, others), orders) if "order_id" in f else f
            for f in files
        ]
    marked = (rows.filter("is_void").select(_LINE) for rows in files if "is_void" in rows)
    void = pl.concat([pl.DataFrame(schema=dict.fromkeys(_LINE, pl.String)), *marked])
    earlier: list[tuple[datetime, pl.DataFrame]] = []
    for rows in files:
        if len(void) and "order_id" in rows:
            kept = rows.join(void, _LINE, "anti", maintain_order="left")
            rows = intake.counted(rows, kept, "lines of cancelled or refunded orders")
        rows = intake.kept(rows, pl.col("item_id").is_not_null(), "rows with no item")
        start, end = rows.select(start=pl.min("timestamp"), end=pl.max("timestamp")).row(0)
        if start is not None:
            rows = _unrepeated(rows, [other for last, other in earlier if last >= start], intake)
            earlier.append((end, rows))
        yield rows


def _unrepeated(
    rows: pl.DataFrame, earlier: Sequence[pl.DataFrame], intake: Intake
) -> pl.DataFrame:
    """Exports of the last days overlap. Within one file, a line may well be there twice."""
    names = [name for name in _OF_A_ROW if name in rows]
    span = pl.col("timestamp").is_between(rows["timestamp"].min(), rows["timestamp"].max())
    alike = [
        other.select(names).filter(span) for other in earlier if set(names) <= set(other.columns)
    ]
    if not alike:
        return rows
    new = rows.join(pl.concat(alike), names, "anti", nulls_equal=True, maintain_order="left")
    return intake.counted(rows, new, "rows that an earlier file has too")
