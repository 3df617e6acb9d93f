"""CSV in which people's text stays text when a spreadsheet opens it."""

import csv
import json
import re
from decimal import Decimal
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    import polars as pl

# What a spreadsheet would run. An id such as -x7_Q and a number such as -1.5 can run nothing.
_FORMULA = re.compile(r"\s*([=+@]|-(?![\w.-]*\Z))|[\t\r]")


def write_csv(table: pl.DataFrame, file: TextIO) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(_cell, table.columns))
    writer.writerows(map(_cell, row) for row in table.iter_rows())


def as_text(column: pl.Series) -> pl.Expr:
    """For Polars' own, faster writer: the column of that name, which has no other texts."""
    import polars as pl

    changed = {text: safe for text in column.unique() if (safe := _cell(text)) != text}
    return pl.col(column.name).replace(changed) if changed else pl.col(column.name)


def for_json(value: object) -> object:
    if isinstance(value, Decimal):  # DuckDB's sums of integers arrive as these
        return int(value) if value == int(value) else float(value)
    return str(value)


def _cell(value: object) -> object:
    if isinstance(value, list | dict):
        return json.dumps(value, default=for_json, ensure_ascii=False)
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
