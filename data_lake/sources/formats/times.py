"""Dates and times as people write them."""

from collections.abc import Sequence
from itertools import product
from typing import cast

import polars as pl

from winnowrec.data_lake.errors import UnclearDatesError
from winnowrec.data_lake.sources.intake import DateOrder, Screen, nearly_all

from .numbers import as_numbers

_CLOCKS = (
    "", " %H:%M:%S%.f", "T%H:%M:%S%.f", " %H:%M", "T%H:%M", " %I:%M:%S %p", " %I:%M %p",
    "T%H:%M:%S%.f%#z", " %H:%M:%S%.f%#z", " %H:%M:%S%.f %#z", " %H:%M:%S%.f UTC",
)  # fmt: skip
_PLAIN_DATES = (
    "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d.%m.%y",
    "%d %B %Y", "%d-%B-%Y", "%d-%B-%y", "%B %d, %Y", "%B %d %Y",
)  # fmt: skip
_ORDERS: dict[DateOrder, tuple[str, ...]] = {
    "dmy": ("%d/%m/%Y", "%d-%m-%Y", "%d/%m/%y"),
    "mdy": ("%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y"),
}
_RUN_TOGETHER = {"%Y%m%d": 1, "%Y%m%d%H%M": 10**4, "%Y%m%d%H%M%S": 10**6}
_FIRST_DATE, _LAST_DATE = 19_000_101, 21_000_000
# 1970 and 2100, as spreadsheets count days.
_SPREADSHEET_DAYS, _DAY_SECONDS = (25_569, 73_051), 86_400
# 10^11 seconds is past the year 5000, and 10^11 milliseconds only 1973.
_EPOCH_UNITS = ((1e11, 1e6), (1e14, 1e3), (1e17, 1.0), (1e20, 1e-3))

_WEEKDAY_FIRST = (
    "%a %b %d %H:%M:%S %z %Y", "%a %b %d %H:%M:%S %Y", "%a %b %d %H:%M:%S UTC %Y",
    "%a, %d %b %Y %H:%M:%S %z", "%a, %d %b %Y %H:%M:%S GMT", "%A, %B %d, %Y", "%A, %d %B %Y",
)  # fmt: skip
_TIME_OF_DAY = r"(?i)(?:^|[ T])(\d{1,2}):(\d\d)(?::(\d\d(?:\.\d+)?))? ?([ap]m)?$"


def as_times(screen: Screen, rows: pl.DataFrame) -> pl.Series:
    """In UTC. A time without a zone is taken as it stands."""
    column = rows["timestamp"]
    if isinstance(column.dtype, pl.Datetime | pl.Date):
        return _with_time_of_day(column.dt.epoch("us").cast(pl.Datetime("us")), rows)
    texts, numbers = as_numbers(column)
    if 2 * numbers.count() > texts.count():
        times = _from_numbers(screen, rows, numbers)
    else:
        times = _from_writing(screen, rows, texts)
    problem = "is not a time like the others. Write times as 2024-01-31 or 2024-01-31 14:05:00."
    screen.reject_cells(rows, times.is_null() & texts.is_not_null(), "timestamp", problem)
    return _with_time_of_day(times, rows)


def _with_time_of_day(times: pl.Series, rows: pl.DataFrame) -> pl.Series:
    """From a column of its own, for the times that are only dates."""
    if "time_of_day" not in rows:
        return times
    parts = rows["time_of_day"].cast(pl.String).str.extract_groups(_TIME_OF_DAY).struct.unnest()
    hours, minutes, seconds = (pl.nth(n).cast(pl.Float64).fill_null(0) for n in range(3))
    half = pl.nth(3).str.to_lowercase()
    hours = pl.when(half.is_null()).then(hours).otherwise(hours % 12 + 12 * (half == "pm"))
    since = pl.duration(microseconds=(((hours * 60 + minutes) * 60 + seconds) * 1e6).cast(pl.Int64))
    later = times + parts.select(since).to_series()
    return later.zip_with(times == times.dt.truncate("1d"), times)


def _from_numbers(screen: Screen, rows: pl.DataFrame, numbers: pl.Series) -> pl.Series:
    """20240131 and 45322 are dates; other numbers count from 1970, in the unit their size shows."""
    for form, scale in _RUN_TOGETHER.items():
        if nearly_all(numbers.is_between(_FIRST_DATE * scale, _LAST_DATE * scale)):
            digits = numbers.cast(pl.Int64, strict=False).cast(pl.String)
            dates = digits.str.to_datetime(form, time_unit="us", strict=False)
            if nearly_all(dates.is_not_null().filter(numbers.is_not_null())):
                return dates
    if nearly_all(are_days := numbers.is_between(*_SPREADSHEET_DAYS)):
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
    plain = _from_formats(texts, _PLAIN_DATES, _WEEKDAY_FIRST)
    if plain.count() == texts.count():
        return plain
    rest = texts.set(plain.is_not_null(), None)
    orders = [screen.date_order] if screen.date_order else list(_ORDERS)
    readings = {order: plain.fill_null(_from_formats(rest, _ORDERS[order])) for order in orders}
    orders.sort(key=lambda order: readings[order].null_count())
    best, other = readings[orders[0]], readings[orders[-1]]
    # Unless one order reads every date that the other does, and more, neither can be trusted.
    if other.null_count() == best.null_count() or (best.is_null() & other.is_not_null()).any():
        problem = "may be day first or month first. Say which: --date-order dmy or mdy."
        screen.refuse(rows, best.ne_missing(other), "timestamp", problem, UnclearDatesError)
    else:
        screen.date_order = orders[0]
    return best


def _from_formats(texts: pl.Series, dates: Sequence[str], others: Sequence[str] = ()) -> pl.Series:
    """Each distinct text by the first format that fits it."""
    pending = texts.unique().drop_nulls().to_frame("text")
    found = [pl.DataFrame(schema={"text": pl.String, "time": pl.Datetime("us")})]
    for form in (*map("".join, product(dates, _CLOCKS)), *others):
        time = pl.col("text").str.to_datetime(form, time_unit="us", strict=False)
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
