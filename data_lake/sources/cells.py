"""Ratings, times and split names as people write them. What cannot be read stops the run."""

from itertools import product
from pathlib import Path
from typing import cast

import polars as pl

from ..splits import SPLITS
from .raw import refuse_rows

_NO_VALUE = ["na", "n/a", "#n/a", "nan", "null", "none", "\\n"]
_SPLIT_NAMES = {
    **dict.fromkeys(["train", "training", "0"], "train"),
    **dict.fromkeys(["valid", "validation", "val", "dev", "1"], "valid"),
    **dict.fromkeys(["test", "testing", "2"], "test"),
}
_CLOCKS = (
    "", " %H:%M:%S%.f", "T%H:%M:%S%.f", " %H:%M", "T%H:%M", " %I:%M:%S %p", " %I:%M %p",
    "T%H:%M:%S%.f%#z", " %H:%M:%S%.f%#z", " %H:%M:%S%.f %#z", " %H:%M:%S%.f UTC",
)  # fmt: skip
_PLAIN_DATES = (
    "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d.%m.%y",
    "%d %B %Y", "%d-%B-%Y", "%d-%B-%y", "%B %d, %Y", "%B %d %Y",
)  # fmt: skip
_DAY_FIRST = ("%d/%m/%Y", "%d-%m-%Y", "%d/%m/%y")
_MONTH_FIRST = ("%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y")
# 1970 and 2100, as spreadsheets count days.
_SPREADSHEET_DAYS, _DAY_SECONDS = (25_569, 73_051), 86_400
# 10^11 seconds is past the year 5000, and 10^11 milliseconds only 1973.
_EPOCH_UNITS = ((1e11, 1e6), (1e14, 1e3), (1e17, 1.0), (1e20, 1e-3))


def ids(path: Path, rows: pl.DataFrame, column: str) -> pl.Series:
    values = rows[column]
    if values.dtype.is_float():
        inexact = (values != values.round()) | (values.abs() > 2**53)
        refuse_rows(path, rows, inexact, column, "is a fraction or too long. Save ids as text.")
        values = values.cast(pl.Int64)
    return values.cast(pl.String)


def ratings(path: Path, rows: pl.DataFrame) -> pl.Series:
    texts = _texts(rows["rating"])
    values = _numbers(texts)
    problem = "is not a number. Mend it, or leave the cell empty."
    refuse_rows(path, rows, values.is_null() & texts.is_not_null(), "rating", problem)
    return values


def split_names(path: Path, rows: pl.DataFrame) -> pl.Series:
    texts = _texts(rows["split"]).str.to_lowercase().str.strip_suffix(".0")
    names = texts.replace_strict(_SPLIT_NAMES, default=None, return_dtype=SPLITS)
    problem = "is not train, valid or test."
    refuse_rows(path, rows, names.is_null() & texts.is_not_null(), "split", problem)
    return names


def times(path: Path, rows: pl.DataFrame) -> pl.Series:
    """In UTC. A time without a zone is taken as it stands."""
    column = rows["timestamp"]
    if isinstance(column.dtype, pl.Datetime | pl.Date):
        return column.dt.epoch("us").cast(pl.Datetime("us"))
    texts = _texts(column)
    numbers = _numbers(texts)
    if numbers.count() == texts.count():
        return _from_numbers(path, rows, texts, numbers)
    plain = _from_formats(texts, _PLAIN_DATES)
    rest = texts.set(plain.is_not_null(), None)
    readings = [plain.fill_null(_from_formats(rest, dates)) for dates in (_DAY_FIRST, _MONTH_FIRST)]
    best, other = sorted(readings, key=pl.Series.null_count)
    problem = "is not a time like the others. Write times as 2024-01-31 or 2024-01-31 14:05:00."
    refuse_rows(path, rows, best.is_null() & texts.is_not_null(), "timestamp", problem)
    if other.null_count() == best.null_count():
        problem = "may be day first or month first. Write times as 2024-01-31."
        refuse_rows(path, rows, (best != other).fill_null(False), "timestamp", problem)
    return best


def _texts(column: pl.Series) -> pl.Series:
    texts = column.cast(pl.String)
    return texts.set(texts.str.to_lowercase().is_in(_NO_VALUE).fill_null(False), None)


def _numbers(texts: pl.Series) -> pl.Series:
    """A comma before three digits may be a thousands mark, so it is no decimal comma."""
    pointed = texts.str.replace(r"^(-?\d+),(\d{1,2}|\d{4,})$", "${1}.${2}")
    values = pointed.cast(pl.Float64, strict=False)
    return values.set(values.is_finite().not_().fill_null(False), None)


def _from_numbers(
    path: Path, rows: pl.DataFrame, texts: pl.Series, numbers: pl.Series
) -> pl.Series:
    """20240131 and 45322 are dates; other numbers count from 1970, in the unit their size shows."""
    if texts.str.contains(r"^(19|20)\d{6}$").all():
        dates = texts.str.to_datetime("%Y%m%d", time_unit="us", strict=False)
        if dates.count() == texts.count():
            return dates
    if numbers.is_between(*_SPREADSHEET_DAYS).all():
        numbers = ((numbers - _SPREADSHEET_DAYS[0]) * _DAY_SECONDS).round()
    sizes = numbers.abs()
    refuse_rows(
        path, rows, (sizes >= 9e18).fill_null(False), "timestamp", "is too large for a time."
    )
    limit, microseconds = next(unit for unit in _EPOCH_UNITS if cast(float, sizes.max()) < unit[0])
    if limit > _EPOCH_UNITS[0][0]:
        too_small = ((sizes > 0) & (sizes < limit / 1000)).fill_null(False)
        problem = "is far smaller than other times, as if seconds and milliseconds were mixed."
        refuse_rows(path, rows, too_small, "timestamp", f"{problem} Use one unit.")
    return (numbers * microseconds).round().cast(pl.Int64, strict=False).cast(pl.Datetime("us"))


def _from_formats(texts: pl.Series, dates: tuple[str, ...]) -> pl.Series:
    """Each distinct text by the first format that fits it."""
    pending = texts.unique().drop_nulls().to_frame("text")
    found = [pl.DataFrame(schema={"text": pl.String, "time": pl.Datetime("us")})]
    for date, clock in product(dates, _CLOCKS):
        time = pl.col("text").str.to_datetime(date + clock, time_unit="us", strict=False)
        tried = pending.with_columns(time=time.dt.replace_time_zone(None))
        # %Y also takes 24 for the year 24.
        fits = (pl.col("time").dt.year() >= 1000).fill_null(False)
        found.append(tried.filter(fits))
        pending = tried.filter(~fits).select("text")
        if pending.is_empty():
            break
    known = pl.concat(found)
    joined = texts.to_frame("text").join(known, on="text", how="left", maintain_order="left")
    return joined["time"].alias(texts.name)
