"""Lists that change little from day to day for users who did nothing."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC
from functools import cached_property
from typing import Self

import polars as pl

from winnowrec.assets.cache.settings import ListSettings
from winnowrec.assets.training.event_inputs import end_of
from winnowrec.data_lake.gate.changes import Changes
from winnowrec.data_lake.records.list_kinds import Kind
from winnowrec.data_lake.records.rules import Rules
from winnowrec.data_lake.records.runs import RunRecord
from winnowrec.data_lake.records.stage_records import ListsRecord
from winnowrec.data_lake.storage.store import Artifact, Lake
from winnowrec.models.events import DAY_SECONDS

from .sales import REAL_TIMES_START

_PAIR = ["user_id", "item_id"]
_USER, _ITEM = pl.col("user_id"), pl.col("item_id")


class Following:
    """How new lists follow the earlier ones. This base leaves them as they are scored."""

    def to_score(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        return rows

    def depth(self, k: int) -> int:
        """How many items a user's k are chosen from."""
        return k

    def chosen(self, kind: Kind, deep: pl.DataFrame, k: int) -> pl.DataFrame:
        return deep

    def completed(self, kind: Kind, scored: pl.LazyFrame, run_id: pl.Expr) -> pl.LazyFrame:
        """With the lists of those who were not scored."""
        return scored


@dataclass(frozen=True)
class EarlierLists:
    """The lists that new ones are to follow. An idle user has had no event since."""

    lists: Artifact
    then: Mapping[str, Artifact]
    """The interactions and items that they were made for."""
    now: Mapping[str, Artifact]
    rules: Sequence[Rules]
    """Of both."""

    @classmethod
    def of(
        cls, lake: Lake, lists: Artifact, now: Mapping[str, Artifact], rules: Sequence[Rules]
    ) -> Self | None:
        """None if they or their inputs are damaged."""
        places = ListsRecord.of(lists).inputs
        then = {name: part for name, place in places.items() if (part := lake.find(*place))}
        is_damaged = any(part.damaged_files() for part in (lists, *then.values()))
        return None if is_damaged or len(then) < len(places) else cls(lists, then, now, rules)

    def followed_by(self, champion: Artifact, settings: ListSettings) -> Following:
        is_another = ListsRecord.of(self.lists).champion != champion.key
        has_continued = is_another and RunRecord.of(champion).parent_run_id
        users = self._lasting(settings.relist_days) if has_continued else None
        return (
            _Steadied(self, settings.steadiness) if users is None else _Lasting(self.lists, users)
        )

    def _lasting(self, days: int) -> pl.Series | None:
        """The users whose lists need no scoring: idle ones whose turn, once in `days`, is to come.

        A list ends early if it holds an item that has changed.
        """
        then, now = (end_of(side["interactions"].scan("events")) for side in (self.then, self.now))
        kinds, changed = [kind for kind in Kind if kind.is_for_users], self._changed_items()
        has_pin = any(changed.is_in(self.pinned(kind)).any() for kind in kinds)
        has_real_times = then > REAL_TIMES_START.replace(tzinfo=UTC).timestamp()
        if not has_real_times or self._changes.added.is_empty() or has_pin:
            return None
        listed = self.lists.scan(Kind.FOR_YOU.table).filter(self.is_idle, rank=1)
        users = listed.select("user_id").collect().to_series()
        turns = pl.Series(map(zlib.crc32, users.cast(pl.Binary).to_list()), dtype=pl.Int64)
        last_day, today = int(then // DAY_SECONDS), int(now // DAY_SECONDS)
        users = users.filter((turns - last_day) % days >= today - last_day)
        for kind in kinds if len(changed) else ():
            holders = self.lists.scan(kind.table).filter(_ITEM.is_in(changed.implode()))
            users = users.filter(~users.is_in(holders.select(_USER).collect()["user_id"].implode()))
        return users

    @cached_property
    def _changes(self) -> Changes:
        return Changes.between(*(s["interactions"].read("events") for s in (self.then, self.now)))

    @property
    def is_idle(self) -> pl.Expr:
        return ~_USER.is_in(self._changes.users.implode())

    def pinned(self, kind: Kind) -> list[str]:
        return [item for rules in self.rules if kind in rules.kinds for item in rules.pin]

    def _changed_items(self) -> pl.Series:
        """In whether they are on offer or, where there are rules, in anything that those read."""

        def on_offer(items: Artifact) -> pl.DataFrame:
            table = items.read("items").join(items.read("offered"), "item_id", "semi")
            return table.drop("has_interactions") if self.rules else table.select("item_id")

        sides = [on_offer(side["items"]) for side in (self.then, self.now)]
        both = pl.concat(sides, how="diagonal_relaxed")
        return both.filter(both.hash_rows().is_unique())["item_id"]


@dataclass(frozen=True)
class _Steadied(Following):
    """Everyone is scored. An idle user's served items count with their rank ÷ `factor`."""

    earlier: EarlierLists
    factor: float

    def depth(self, k: int) -> int:
        return int(k * self.factor)

    def chosen(self, kind: Kind, deep: pl.DataFrame, k: int) -> pl.DataFrame:
        """Any part of a list obeys the rules' caps, so only pins need care."""
        earlier, (first, last) = self.earlier, deep.select(a=_USER.min(), z=_USER.max()).row(0)
        # The file is in the users' order, so a range of them reads little of it.
        theirs = _USER.is_between(pl.lit(first, pl.String), pl.lit(last, pl.String))
        served = earlier.lists.scan(kind.table).filter(theirs, earlier.is_idle).select(_PAIR)
        lifts = served.with_columns(by=self.factor).collect()
        marked = deep.join(lifts, _PAIR, "left", maintain_order="left")
        place = pl.col("rank") / pl.col("by").fill_null(1) * ~_ITEM.is_in(earlier.pinned(kind))
        is_kept = marked.select(place.rank("ordinal").over("user_id") <= k).to_series()
        return deep.filter(is_kept).with_columns(rank=pl.int_range(1, pl.len() + 1).over("user_id"))


@dataclass(frozen=True)
class _Lasting(Following):
    """These users keep their lists, and are not scored."""

    lists: Artifact
    users: pl.Series

    def to_score(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        return rows.filter(~_USER.is_in(self.users.implode()))

    def completed(self, kind: Kind, scored: pl.LazyFrame, run_id: pl.Expr) -> pl.LazyFrame:
        kept = self.lists.scan(kind.table).filter(_USER.is_in(self.users.implode()))
        return scored.merge_sorted(kept.with_columns(run_id=run_id), "user_id")
