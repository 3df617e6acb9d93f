"""Ids, ratings, times and split names as people write them."""

from itertools import product
from typing import cast

import polars as pl

from winnowrec.data_lake.prepare.splits import SPLITS
from winnowrec.data_lake.sources.intake import MOST_REJECTED_SHARE, Screen

from .blocks import reading

_NO_VALUE = ["na", "n/a", "#n/a", "nan", "null", "none", "\\n"]
_SPLIT_NAMES = {
    **dict.fromkeys(["train", "training", "0"], "train"),
    **dict.fromkeys(["valid", "validation", "val", "dev", "1"], "valid"),
    **dict.fromkeys(["test", "testing", "2"], "test"),
}
_YES_OR_NO = {
    **dict.fromkeys(["true", "t", "yes", "y", "in stock"], True),
    **dict.fromkeys(["false", "f", "no", "n", "out of stock"], False),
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
_RUN_TOGETHER_DATES = 19_000_101, 20_991_231
# 1970 and 2100, as spreadsheets count days.
_SPREADSHEET_DAYS, _DAY_SECONDS = (25_569, 73_051), 86_400
# 10^11 seconds is past the year 5000, and 10^11 milliseconds only 1973.
_EPOCH_UNITS = ((1e11, 1e6), (1e14, 1e3), (1e17, 1.0), (1e20, 1e-3))


def parsed(screen: Screen, rows: pl.DataFrame) -> pl.DataFrame:
    """The sound rows, with whichever of these columns they have in their proper types."""
    readers = {
        "rating": _ratings,
        "timestamp": _times,
        "split": _split_names,
        "available": _availability,
    }
    with reading(screen.path):
        found = {n: read(screen, rows) for n, read in readers.items() if n in rows.columns}
        found |= {n: _ids(screen, rows, n) for n in ("user_id", "item_id") if n in rows.columns}
    for name in found.keys() & {"timestamp", "split"}:
        if _nearly_all(filled := found[name].is_not_null()):  # such as a row that was cut short
            screen.reject_cells(rows, ~filled, name, "is empty, unlike the other rows'.")
    return screen.passed(rows.with_columns(**found))


def _ids(screen: Screen, rows: pl.DataFrame, column: str) -> pl.Series:
    values = rows[column]
    if values.dtype.is_float():
        inexact = (values != values.round()) | (values.abs() > 2**53)
        screen.refuse(rows, inexact, column, "is a fraction or too long. Save ids as text.")
        values = values.cast(pl.Int64)
    return values.cast(pl.String)


def _ratings(screen: Screen, rows: pl.DataFrame) -> pl.Series:
    texts, values = _numbers(rows["rating"])
    screen.reject_cells(rows, values.is_null() & texts.is_not_null(), "rating", "is not a number.")
    return values


def _split_names(screen: Screen, rows: pl.DataFrame) -> pl.Series:
    texts = _texts(rows["split"]).str.to_lowercase().str.strip_suffix(".0")
    names = texts.replace_strict(_SPLIT_NAMES, default=None, return_dtype=SPLITS)
    problem = "is not train, valid or test."
    screen.reject_cells(rows, names.is_null() & texts.is_not_null(), "split", problem)
    return names


def _availability(screen: Screen, rows: pl.DataFrame) -> pl.Series:
    """Yes or no, or the number in stock."""
    texts, numbers = _numbers(rows["available"])
    words = texts.str.to_lowercase()
    said = words.replace_strict(_YES_OR_NO, default=None, return_dtype=pl.Boolean)
    values, problem = said.fill_null(numbers > 0), "is not yes or no."
    screen.reject_cells(rows, values.is_null() & texts.is_not_null(), "available", problem)
    return values


def _times(screen: Screen, rows: pl.DataFrame) -> pl.Series:
    """In UTC. A time without a zone is taken as it stands."""
    column = rows["timestamp"]
    if isinstance(column.dtype, pl.Datetime | pl.Date):
        return column.dt.epoch("us").cast(pl.Datetime("us"))
    texts, numbers = _numbers(column)
    if 2 * numbers.count() > texts.count():
        times = _from_numbers(screen, rows, numbers)
    else:
        times = _from_writing(screen, rows, texts)
    problem = "is not a time like the others. Write times as 2024-01-31 or 2024-01-31 14:05:00."
    screen.reject_cells(rows, times.is_null() & texts.is_not_null(), "timestamp", problem)
    return times


def _texts(column: pl.Series) -> pl.Series:
    texts = column.cast(pl.String)
    return texts.set(texts.str.to_lowercase().is_in(_NO_VALUE).fill_null(False), None)


def _numbers(column: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The cells that say anything, and those of them that are numbers."""
    texts = column.cast(pl.String)
    values = texts.cast(pl.Float64, strict=False)
    if values.is_finite().sum() == texts.count():
        return texts, values
    texts = _texts(texts)
    # A comma before three digits may be a thousands mark, so it is no decimal comma.
    pointed = texts.str.replace(r"^(-?\d+),(\d{1,2}|\d{4,})$", "${1}.${2}")
    values = pointed.cast(pl.Float64, strict=False)
    return texts, values.set(values.is_finite().not_().fill_null(False), None)


def _nearly_all(marks: pl.Series) -> bool:
    return bool(marks.sum() >= (1 - MOST_REJECTED_SHARE) * marks.count())


def _from_numbers(screen: Screen, rows: pl.DataFrame, numbers: pl.Series) -> pl.Series:
    """20240131 and 45322 are dates; other numbers count from 1970, in the unit their size shows."""
    if _nearly_all(numbers.is_between(*_RUN_TOGETHER_DATES)):
        digits = numbers.cast(pl.Int64, strict=False).cast(pl.String)
        dates = digits.str.to_datetime("%Y%m%d", time_unit="us", strict=False)
        if _nearly_all(dates.is_not_null().filter(numbers.is_not_null())):
            return dates
    if _nearly_all(are_days := numbers.is_between(*_SPREADSHEET_DAYS)):
        seconds = ((numbers - _SPREADSHEET_DAYS[0]) * _DAY_SECONDS).round()
        numbers = seconds.set(~are_days.fill_null(False), None)
    sizes = numbers.abs()
    usual = cast(float, sizes.median())
    limit, microseconds = next((u for u in _EPOCH_UNITS if usual < u[0]), _EPOCH_UNITS[-1])
    least = limit / 1000 if limit > _EPOCH_UNITS[0][0] else 0
    odd = ((sizes >= limit) | ((sizes > 0) & (sizes < least))).fill_null(False)
    problem = "is far from the other times, as if seconds and milliseconds were mixed."
    screen.reject_cells(rows, odd, "timestamp", problem)
    times = (numbers.set(odd, None) * microseconds).round()
    return times.cast(pl.Int64, strict=False).cast(pl.Datetime("us"))


def _from_writing(screen: Screen, rows: pl.DataFrame, texts: pl.Series) -> pl.Series:
    plain = _from_formats(texts, _PLAIN_DATES)
    if plain.count() == texts.count():
        return plain
    rest = texts.set(plain.is_not_null(), None)
    readings = [plain.fill_null(_from_formats(rest, dates)) for dates in (_DAY_FIRST, _MONTH_FIRST)]
    best, other = sorted(readings, key=pl.Series.null_count)
    # Unless one order reads every date that the other does, and more, neither can be trusted.
    if other.null_count() == best.null_count() or (best.is_null() & other.is_not_null()).any():
        problem = "may be day first or month first. Write times as 2024-01-31."
        screen.refuse(rows, best.ne_missing(other), "timestamp", problem)
    return best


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
