"""Write a table for people, spreadsheets or programs. In each, people's text stays text."""

import json
import math
import re
import sys
from enum import StrEnum
from typing import TYPE_CHECKING, Any

from rich.cells import cell_len

if TYPE_CHECKING:
    import polars as pl

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_WIDEST_CELL = 100


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


def show(table: pl.DataFrame, form: Format = Format.TABLE) -> None:
    from winnowrec.data_lake.spreadsheets import for_json, write_csv

    if form is Format.JSON:
        print(json.dumps(_finite(table.to_dicts()), default=for_json))
    elif form is Format.CSV:
        write_csv(table, sys.stdout)
    elif table.width:
        columns = [_aligned(column) for column in table]
        sys.stdout.writelines(
            "  ".join(line).rstrip() + "\n" for line in zip(*columns, strict=True)
        )


def printable(text: str) -> str:
    """Without the characters that would command a terminal."""
    return _CONTROL.sub(" ", text)


def _aligned(column: pl.Series) -> list[str]:
    cells = [_table_cell(value) for value in (column.name, *column.to_list())]
    width = max(map(cell_len, cells))
    cells.insert(1, "-" * width)
    padded = ((cell, " " * (width - cell_len(cell))) for cell in cells)
    return [pad + cell if column.dtype.is_numeric() else cell + pad for cell, pad in padded]


def _table_cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.4f}" if value == 0 or abs(value) >= 1e-3 else f"{value:.3g}"
    text = printable("" if value is None else str(value))
    return text if len(text) <= _WIDEST_CELL else text[: _WIDEST_CELL - 1] + "…"


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(value, dict):
        return {key: _finite(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_finite(inner) for inner in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
