"""Ids, ratings, stock and split names as people write them."""

import polars as pl

from winnowrec.data_lake.prepare.splits import SPLITS
from winnowrec.data_lake.sources.intake import Screen, nearly_all

from .blocks import reading
from .numbers import NO_VALUE, as_amounts, as_numbers, as_texts
from .times import as_times

_SPLIT_NAMES = {
    **dict.fromkeys(["train", "training", "0"], "train"),
    **dict.fromkeys(["valid", "validation", "val", "dev", "1"], "valid"),
    **dict.fromkeys(["test", "testing", "2"], "test"),
}
_NO = r"^(false|f|no|n)$|outofstock|notinstock|soldout|unavailable|notavailable|discontinued"
_YES = r"^(true|t|yes|y)$|instock|availab|backorder|preorder|madetoorder|lowstock"
_NO_ID = [*NO_VALUE, "<na>", "undefined", "(not set)"]
_NO_USER = [*_NO_ID, "guest", "anonymous"]
_ROUNDED = r"^\d[.,]\d+E\+\d\d$|^\dE\+\d\d$"


def parsed(screen: Screen, rows: pl.DataFrame) -> pl.DataFrame:
    """The sound rows, with whichever of these columns they have in their proper types."""
    readers = {
        "rating": _ratings,
        "timestamp": as_times,
        "split": _split_names,
        "available": _availability,
    }
    with reading(screen.path):
        found = {n: read(screen, rows) for n, read in readers.items() if n in rows.columns}
        found |= {n: _ids(screen, rows, n) for n in ("user_id", "item_id") if n in rows.columns}
    for name in found.keys() & {"timestamp", "split"}:
        if nearly_all(filled := found[name].is_not_null()):  # such as a row that was cut short
            screen.reject_cells(rows, ~filled, name, "is empty, unlike the other rows'.")
    return screen.passed(rows.with_columns(**found))


def _ids(screen: Screen, rows: pl.DataFrame, column: str) -> pl.Series:
    values = rows[column]
    if values.dtype.is_float():
        values = values.fill_nan(None)
        inexact = (values != values.round()) | (values.abs() > 2**53)
        screen.refuse(rows, inexact, column, "is a fraction or too long. Save ids as text.")
        values = values.cast(pl.Int64)
    return values.cast(pl.String)


def shop_ids(screen: Screen, rows: pl.DataFrame, column: str) -> pl.Series:
    """Null for a word that means none. `17850.0` is 17850, as pandas saves a column with gaps."""
    with reading(screen.path):
        ids = _ids(screen, rows, column)
    distinct = ids.unique().drop_nulls()
    if column != "other_id" and distinct.str.contains(f"(?i){_ROUNDED}").any():
        problem = (
            "is a long number that a spreadsheet has rounded, so different ids are now the same. "
            "Export the file again, and do not open and save it in a spreadsheet."
        )
        problem += "" if column in ("user_id", "item_id") else f" Or do without: --map {column}="
        screen.refuse(rows, ids.str.contains(f"(?i){_ROUNDED}").fill_null(False), column, problem)
    words = _NO_USER if column == "user_id" else _NO_ID
    if len(none := distinct.filter(distinct.str.to_lowercase().is_in(words))):
        ids = ids.replace(none, None)
    decimals = distinct.str.extract(r"^\d+\.(\d+)$").drop_nulls()
    is_whole = len(decimals) and decimals.str.contains("^0+$").all()
    return ids.str.replace(r"^(\d+)\.0+$", "${1}") if is_whole else ids


def _ratings(screen: Screen, rows: pl.DataFrame) -> pl.Series:
    texts, values = as_numbers(rows["rating"])
    screen.reject_cells(rows, values.is_null() & texts.is_not_null(), "rating", "is not a number.")
    return values


def _split_names(screen: Screen, rows: pl.DataFrame) -> pl.Series:
    texts = as_texts(rows["split"]).str.to_lowercase().str.strip_suffix(".0")
    names = texts.replace_strict(_SPLIT_NAMES, default=None, return_dtype=SPLITS)
    problem = "is not train, valid or test."
    screen.reject_cells(rows, names.is_null() & texts.is_not_null(), "split", problem)
    return names


def _availability(screen: Screen, rows: pl.DataFrame) -> pl.Series:
    """Yes or no, or the number in stock. What can be ordered for later is available."""
    texts = as_texts(rows["available"])
    words = texts.str.to_lowercase().str.replace_all(r"[\s_.-]", "")
    counted = pl.when(texts.str.contains(r"^\W*\d")).then(as_amounts(texts) > 0)
    said = pl.when(words.str.contains(_NO)).then(False).when(words.str.contains(_YES)).then(True)
    values = pl.select(pl.coalesce(counted, said)).to_series()
    problem = "is not yes or no. If the column is not the stock: --map available="
    screen.reject_cells(rows, values.is_null() & texts.is_not_null(), "available", problem)
    return values
