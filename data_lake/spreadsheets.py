"""CSV in which people's text stays text when a spreadsheet opens it."""

import json
from decimal import Decimal
from typing import TextIO

import polars as pl

# What a spreadsheet would run. An id such as -x7_Q and a number such as -1.5 can run nothing.
_FORMULA = r"^([\s\x1c-\x1f]*([=+@]|-[\w.-]*[^\w.-])|[\t\r])"
_BATCH_ROWS = 100_000


def write_csv(table: pl.DataFrame, file: TextIO) -> None:
    if not table.width:
        return
    header = pl.DataFrame([table.columns], orient="row")
    null = '""' if table.width == 1 else ""  # readers skip an empty line
    for rows in (header, *table.iter_slices(_BATCH_ROWS)):
        cells = pl.DataFrame([_written(column) for column in rows])
        safe = cells.with_columns(as_text(pl.col(pl.String)))
        file.write(safe.write_csv(include_header=False, null_value=null))


def as_text(texts: pl.Expr) -> pl.Expr:
    return pl.when(texts.str.contains(_FORMULA)).then("'" + texts).otherwise(texts).name.keep()


def for_json(value: object) -> object:
    if isinstance(value, Decimal):  # DuckDB's sums of integers arrive as these
        return int(value) if value == int(value) else float(value)
    return str(value)


def _written(column: pl.Series) -> pl.Series:
    """Any other type as Python spells it, since Polars' writer takes no lists or durations."""
    if column.dtype == pl.String or column.dtype.is_numeric():
        return column
    return pl.Series(column.name, map(_cell, column.to_list()), pl.String)


def _cell(value: object) -> str | None:
    if isinstance(value, list | dict):
        return json.dumps(value, default=for_json, ensure_ascii=False)
    return None if value is None else str(value)
