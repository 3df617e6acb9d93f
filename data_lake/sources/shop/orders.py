"""What one row or file of a shop's says of the rows in another."""

from collections.abc import Iterator, Sequence
from datetime import datetime

import polars as pl

from winnowrec.data_lake.sources.intake import Intake
from winnowrec.data_lake.sources.raw import INTERACTIONS, completed

_OF_AN_ORDER = ("user_id", "timestamp", "is_void")
"""Exports may give these only on an order's first line, or in a file of orders."""
_LINE = ["order_id", "item_id"]
_OF_A_ROW = (*INTERACTIONS, "order_id", "session_id", "event", "quantity")
_VOID = "lines of cancelled or refunded orders"


def completed_by_each_other(rows: pl.DataFrame) -> pl.DataFrame:
    """A session in which someone logs in is theirs, or their history would pass for a guest's."""
    rows = _filled_in(rows, rows, "order_id", *_OF_AN_ORDER)
    return _filled_in(rows, rows, "session_id", "user_id")


def usable(
    files: Sequence[pl.DataFrame], orders: Sequence[pl.DataFrame], intake: Intake
) -> Iterator[pl.DataFrame]:
    """Each file's rows that count."""
    if orders:
        latest = pl.concat(orders, how="diagonal").unique("order_id", keep="last")
        files = [_of_listed_orders(rows, latest, intake) for rows in files]
    void, earlier = _void_lines(files), list[tuple[datetime, pl.DataFrame]]()
    for rows in _with_users_of_sessions(files):
        if "is_void" in rows:
            rows = intake.kept(rows, ~pl.col("is_void").fill_null(False), _VOID)
        if len(void) and "order_id" in rows:
            rows = intake.counted(
                rows, rows.join(void, _LINE, "anti", maintain_order="left"), _VOID
            )
        rows = intake.kept(rows, pl.col("item_id").is_not_null(), "rows with no item")
        start, end = rows.select(start=pl.min("timestamp"), end=pl.max("timestamp")).row(0)
        if start is not None:
            rows = _unrepeated(rows, [other for last, other in earlier if last >= start], intake)
            earlier.append((end, rows))
        yield rows


def _filled_in(rows: pl.DataFrame, source: pl.DataFrame, key: str, *names: str) -> pl.DataFrame:
    """The gaps in these columns, from the rows of `source` that have the same `key`."""
    for name in names if key in rows else ():
        if name in source and (name not in rows or rows[name].has_nulls()):
            rows = completed(rows, pl.Schema({name: source.schema[name]}))
            lacking = rows.select(pl.col(key).filter(pl.col(name).is_null()).unique())
            known = source.select(key, name).drop_nulls().join(lacking, key, "semi").unique()
            # Numbers that start again for each user or day say nothing.
            if len(known := known.filter(pl.col(key).is_unique())):
                found = rows[key].replace_strict(*known, default=None)
                rows = rows.with_columns(rows[name].fill_null(found))
    return rows


def _of_listed_orders(rows: pl.DataFrame, orders: pl.DataFrame, intake: Intake) -> pl.DataFrame:
    if "order_id" not in rows:
        return rows
    is_listed = pl.col("order_id").is_in(orders["order_id"].implode())
    is_known = is_listed | pl.col("user_id").is_not_null()
    rows = intake.kept(rows, is_known, "lines whose order is not in the orders file")
    return _filled_in(rows, orders, "order_id", *_OF_AN_ORDER)


def _with_users_of_sessions(files: Sequence[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Where the login is in another file."""
    found = [f.select("session_id", "user_id").drop_nulls() for f in files if "session_id" in f]
    logins = pl.concat(found).unique() if len(found) > 1 else pl.DataFrame()
    return (_filled_in(rows, logins, "session_id", "user_id") for rows in files)


def _void_lines(files: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Those that a later file cancels. One that is paid at a second try is not among them."""
    stated = [
        rows.select(*_LINE, "is_void", file=number).drop_nulls()
        for number, rows in enumerate(files)
        if "is_void" in rows and "order_id" in rows
    ]
    if len(stated) < 2:
        return pl.DataFrame()
    lines = pl.concat(stated)
    lines = lines.join(lines.filter("is_void"), _LINE, "semi")
    is_void = pl.col("is_void").filter(pl.col("file") == pl.col("file").max()).all()
    return lines.group_by(_LINE).agg(is_void).filter("is_void")


def _unrepeated(
    rows: pl.DataFrame, earlier: Sequence[pl.DataFrame], intake: Intake
) -> pl.DataFrame:
    """Exports of the last days overlap. Within one file, a line may well be there twice."""
    names = [name for name in _OF_A_ROW if name in rows]
    span = pl.col("timestamp").is_between(rows["timestamp"].min(), rows["timestamp"].max())
    alike = [old.select(names).filter(span) for old in earlier if set(names) <= set(old.columns)]
    if not alike:
        return rows
    new = rows.join(pl.concat(alike), names, "anti", nulls_equal=True, maintain_order="left")
    return intake.counted(rows, new, "rows that an earlier file has too")
