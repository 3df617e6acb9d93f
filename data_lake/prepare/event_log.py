"""A dataset's events in order, with numbers for ids."""

import zlib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from .event_types import RETURN
from .id_index import IdIndex

GUEST = "\U0010ffff"
"""Before a guest's session or order, which stands in for a user. It sorts after every user."""
IS_RETURN = pl.col("is_return")
PAIR = pl.col("user_id").cast(pl.UInt64) * 2**32 + pl.col("item_id")
_IDS = ("user_id", "item_id")
_GOLDEN_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_TEXTS = (*_IDS, "order_id", "session_id")
COLUMNS = (*_TEXTS, "timestamp", "event", "quantity", "price", "rating", "strength", "split")
_PART_ROWS = 500_000


def user_or_guest(columns: Collection[str]) -> pl.Expr:
    """Null for a guest's row that has neither a session nor an order."""
    baskets = [name for name in ("session_id", "order_id") if name in columns]
    return pl.coalesce("user_id", *(pl.lit(GUEST) + pl.col(name) for name in baskets))


@dataclass(frozen=True)
class EventLog:
    events: pl.DataFrame
    """By user and then oldest first, with an order's lines together. An id is its place among
    the sorted ones, which is far cheaper to sort, count and hold than its text."""
    ids: Mapping[str, IdIndex]

    @classmethod
    def of(cls, rows: pl.DataFrame) -> Self:
        """`source_row` is each event's place in `rows`."""
        events = rows.select(
            user_or_guest(rows.columns),
            *(name for name in COLUMNS if name in rows and name != "user_id"),
            is_known=pl.col("user_id").is_not_null(),
            is_return=pl.col("event").eq_missing(RETURN) if "event" in rows else False,
        )
        ids = {name: IdIndex.of(events[name].drop_nulls()) for name in _TEXTS if name in rows}
        for name, index in ids.items():
            events = events.with_columns(index.indices(events[name]))
        places = events["user_id"].arg_sort()
        log = cls(events.with_row_index("source_row")[places], ids)
        del events
        sums = {name: _checksums(ids[name]) for name in _IDS}
        return cls(pl.concat([_in_order(part, sums) for part in log.in_parts()]), ids)

    @classmethod
    def within_splits(cls, events: pl.DataFrame) -> Self:
        """Of a table `events`, without those that are in no split."""
        return cls.of(events.drop_nulls("split"))

    def in_parts(self) -> Iterator[pl.DataFrame]:
        """Each has whole users. Work on one part at a time takes little memory."""
        users = self.events["user_id"].fill_null(0)
        starts = users.search_sorted(users.gather_every(_PART_ROWS), "left").unique().sort()
        return (self.events[start:end] for start, end in pairwise([*starts, len(users)]))

    def with_texts(self, table: pl.DataFrame) -> pl.DataFrame:
        ids = self.ids.items()
        return table.with_columns(
            index.ids.gather(table[name]) for name, index in ids if name in table
        )

    def within_core(self, k: int) -> tuple[Self, Self]:
        """And the others. A guest's event is inside if its item is."""
        if k == 1:
            return self, replace(self, events=self.events.clear())
        pairs = k_core(self.events.filter("is_known").select(_IDS).unique(), k)
        users, items = (pl.col(name).is_in(pairs[name].unique().implode()) for name in _IDS)
        inside = items & (users | ~pl.col("is_known"))
        kept, others = self.events.filter(inside), self.events.filter(~inside)
        return replace(self, events=kept), replace(self, events=others)


def _in_order(events: pl.DataFrame, checksums: Mapping[str, NDArray[np.uint64]]) -> pl.DataFrame:
    """With `moment`, which for every line of an order is the time of its first."""
    moment, order = pl.col("timestamp"), pl.lit(None, pl.UInt32)
    if "order_id" in events:  # a return may quote its purchase's order, and is no part of it
        order = pl.when(~IS_RETURN).then("order_id")
        first = moment.min().over("user_id", order)
        moment = pl.when(order.is_null()).then(moment).otherwise(first)
    # A fixed, shuffled order for equal times, which depends on each row's two ids alone. By item
    # id or by the file's order, one kind of item would always be held out.
    mixed = np.zeros(len(events), np.uint64)
    for name in _IDS:
        mixed = (mixed ^ checksums[name][events[name].fill_null(0).to_numpy()]) * _GOLDEN_MULTIPLIER
        mixed ^= mixed >> 32
    lots = pl.when(pl.col("timestamp").is_not_null()).then(pl.Series(mixed))
    keys = "user_id", "moment", "is_return", "order", lots, "item_id", "source_row"
    return events.with_columns(moment=moment, order=order).sort(keys)


def _checksums(index: IdIndex) -> NDArray[np.uint64]:
    """Polars' own hash may change between its versions."""
    return np.fromiter(map(zlib.crc32, index.ids.cast(pl.Binary).to_list()), np.uint64)


def k_core(rows: pl.DataFrame, k: int) -> pl.DataFrame:
    """The largest part in which every user and every item has k rows or more. Ids are numbers."""
    kept, sides = np.arange(len(rows)), [rows[column].to_numpy() for column in _IDS]
    while not (dense := np.logical_and(*((np.bincount(s) >= k)[s] for s in sides))).all():
        kept, sides = kept[dense], [side[dense] for side in sides]
    return rows[kept]
