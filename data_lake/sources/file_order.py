"""The order of a feed's files: by the dates in their names, else by name, with 9 before 10."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from winnowrec.data_lake.errors import InputError

# The first group with a spelling that fits every name counts.
_SPELLINGS = (
    ("%Y %m %d", "%Y %b %d"),
    ("%d %b %Y", "%b %d %Y"),
    ("%d %m %Y", "%m %d %Y"),
    ("%Y%m%d",),
    ("%d%m%Y", "%m%d%Y"),
    ("%y %m %d", "%d %m %y", "%m %d %y", "%d %b %y"),
    ("%Y %m", "%Y %b", "%b %Y", "%m %Y"),
)
_MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_WORD = re.compile(rf"(\d{{1,8}})\d*|(?<![a-z])({_MONTH})[a-z]*|([a-z]+)")
_YEARS = range(1990, 2100)
_CLEARLY_LATER_SECONDS = 3600


def in_order(names: Collection[str]) -> list[str]:
    return next(iter(_orders_by_date(names)), sorted(names, key=_in_number_order))


def newest(files: Mapping[str, Path]) -> dict[str, Path]:
    """The one file that replaces the others. Times of change settle or raise a doubt."""
    if len(files) < 2:
        return dict(files)
    written = {name: path.stat().st_mtime for name, path in files.items()}
    lasts = {order[-1] for order in _orders_by_date(files)}
    if lasts:
        last = max(lasts, key=written.__getitem__)
        rivals = [n for n in lasts - {last} if written[last] - written[n] < _CLEARLY_LATER_SECONDS]
        cause = "their dates can be read in more than one way"
    else:
        last = max(files, key=_in_number_order)
        rivals = [n for n in files if written[n] - written[last] > _CLEARLY_LATER_SECONDS]
        cause = "the last by name was not written last"
    if rivals:
        raise InputError(
            f"Cannot tell whether {last} or {max(rivals)} is the newest file: {cause}. "
            "Put dates such as 2024-01-31 into the names, or remove the older files."
        )
    return {last: files[last]}


def _orders_by_date(names: Collection[str]) -> list[list[str]]:
    """One for each way in which all the names can be read."""
    words = {name: ["".join(parts) for parts in _WORD.findall(name.lower())] for name in names}
    for spellings in _SPELLINGS:
        orders = []
        for spelling in spellings:
            with suppress(LookupError):
                keys = {n: (_date(words[n], spelling), _in_number_order(n)) for n in names}
                orders.append(sorted(names, key=keys.__getitem__))
        if orders:
            return orders
    return []


def _date(words: list[str], spelling: str) -> datetime:
    count = len(spelling.split())
    for start in range(len(words) - count + 1):
        text = " ".join(words[start : start + count])
        with suppress(ValueError):
            date = datetime.strptime(text, spelling)
            if date.year in _YEARS and (count > 1 or len(text) == len("YYYYMMDD")):
                return date
    raise LookupError(spelling)


def _in_number_order(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)
