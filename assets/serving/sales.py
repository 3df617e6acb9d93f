"""What a dataset's events say of its items and its users' habits, with no model.

A *sale* is a like that is strong enough to be a target: in a shop with views, a purchase.
"""

import math
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import cast

import polars as pl

from winnowrec.data_lake.prepare.ratings import default_threshold
from winnowrec.data_lake.records.stage_records import SplitRecord
from winnowrec.data_lake.sources.raw import completed
from winnowrec.data_lake.storage.tables import Tables

_TIME = pl.col("timestamp")
_OLDER_LAKES_LACK = pl.Schema({"strength": pl.Float32})
# Positions in a sequence are read as the first seconds of 1970.
REAL_TIMES_START = datetime(1975, 1, 1)
_BEST_SELLERS_SPAN, _LEAST_RECENT_SALES = timedelta(days=28), 1000
_LATELY, _EARLIER = timedelta(days=7), timedelta(days=56)
_LEAST_RISE, _LEAST_FAST_SALES, _MOST_CHANCE = 2, 5, 0.001
_LEAST_PURCHASE_DAYS, _MOST_GAPS_SINCE = 3, 4


@dataclass(frozen=True)
class Sales:
    log: Tables
    """Has the table `events`."""

    @cached_property
    def are_purchases(self) -> bool:
        return self._rules.target_strength >= 1

    @property
    def target_strength(self) -> float:
        return self._rules.target_strength

    @property
    def least_liked_rating(self) -> float:
        threshold = self._rules.like_threshold
        return -math.inf if threshold is None else threshold

    def marked[Frame: (pl.DataFrame, pl.LazyFrame)](self, rows: Frame) -> Frame:
        """Events or their summaries, with `is_sale`, and `is_weak` for a like such as a view."""
        is_strong = pl.col("strength").fill_null(1) >= self._rules.target_strength
        is_sale = pl.col("is_positive") & is_strong
        if self._least_rating is not None:
            is_sale &= (pl.col("rating") >= self._least_rating).fill_null(True)
        rows = completed(rows, _OLDER_LAKES_LACK)
        return rows.with_columns(is_sale=is_sale, is_weak=pl.col("is_positive") & ~is_strong)

    def recent(self) -> pl.DataFrame:
        """item_id and `sales` in the last four weeks, or longer where those have few."""
        if self._now is None:
            return pl.DataFrame(schema={"item_id": pl.String, "sales": pl.UInt32})
        if len(sales := self._since(self._now - _BEST_SELLERS_SPAN)) < _LEAST_RECENT_SALES:
            sales = self._daily().filter(_TIME.top_k(_LEAST_RECENT_SALES).min() <= _TIME)
        return sales.group_by("item_id").len("sales")

    @cached_property
    def selling_fast(self) -> set[str]:
        """Items whose last week is far above their own earlier rate, and above the shop's trend."""
        if self._now is None:
            return set()
        cut, start = self._now - _LATELY, self._now - _LATELY - _EARLIER
        sales, is_late = self._since(start), cut < _TIME
        # An item's earlier rate is since its first sale, so a launch is no rise.
        firsts = self._every.group_by("item_id").agg(since=_TIME.min().clip(start, cut))
        items = sales.group_by("item_id").agg(late=is_late.sum(), early=(~is_late).sum())
        items = items.join(firsts.collect(), "item_id")
        earlier = sales.filter(~is_late)["timestamp"].sort()
        in_shop = len(earlier) - earlier.search_sorted(items["since"], "left")
        late, early = pl.col("late").cast(pl.Float64), pl.col("early").cast(pl.Float64)
        # Of late sales to early ones, if it only kept its rate, or only kept up with the shop.
        odds = pl.max_horizontal(pl.lit(_LATELY) / (cut - pl.col("since")), late.sum() / in_shop)
        expected = (late + early) * odds / (1 + odds)
        # By Chernoff's bound, so many come by chance less often than e to the minus this.
        surprise = late * (late / expected).log() + (
            early * (early / (late + early - expected)).log()
        ).fill_nan(0)
        fast = items.filter(
            pl.col("since") < cut,
            late >= _LEAST_FAST_SALES,
            late >= _LEAST_RISE * odds * early,
            surprise >= -math.log(_MOST_CHANCE),
        )
        return set(fast["item_id"])

    def habits(self, users: pl.Series) -> pl.DataFrame:
        """user_id, item_id and `gap_days`, where purchases are regular and have not stopped."""
        has_any = self._now is not None and len(users) > 0
        sales = self._daily(pl.col("user_id").is_in(users.unique().implode()) & has_any)
        pair, gaps = ["user_id", "item_id"], pl.col("day").sort().diff().drop_nulls()
        sales = sales.filter(pl.len().over(pair) >= _LEAST_PURCHASE_DAYS)
        found = (
            sales.with_columns(day=_TIME.dt.epoch("d"))
            .group_by(pair)
            .agg(
                gap_days=gaps.median(),
                usual=gaps.is_between(gaps.median() / 2, gaps.median() * 2).mean(),
                last=pl.max("day"),
            )
        )
        since = pl.lit(self._now, pl.Datetime).dt.epoch("d") - pl.col("last")
        is_kept = since <= _MOST_GAPS_SINCE * pl.col("gap_days")
        return found.filter(pl.col("usual") > 0.5, is_kept).select(*pair, "gap_days")

    @cached_property
    def _now(self) -> datetime | None:
        """The latest sale's time. None unless times are real."""
        times = self._every.select(usual=_TIME.median(), latest=_TIME.max())
        usual, latest = cast(tuple[datetime | None, datetime], times.collect().row(0))
        return latest if usual and usual >= REAL_TIMES_START else None

    def _since(self, start: datetime) -> pl.DataFrame:
        return self._daily(_TIME.dt.date() >= start.date()).filter(start <= _TIME)

    def _daily(self, *conditions: pl.Expr) -> pl.DataFrame:
        """At most one sale a day for a user and item."""
        sales = self._every.filter(True, *conditions).collect()
        is_first = pl.struct("user_id", "item_id", _TIME.dt.date()).is_first_distinct()
        return sales.filter(is_first | pl.col("user_id").is_null())

    @property
    def _every(self) -> pl.LazyFrame:
        """Each question reads only the few that it needs."""
        sales = self.marked(self.log.scan("events")).filter("is_sale", _TIME.is_not_null())
        return sales.select("user_id", "item_id", "timestamp")

    @cached_property
    def _rules(self) -> SplitRecord:
        return SplitRecord.of(self.log)

    @cached_property
    def _least_rating(self) -> float | None:
        """A dump's every row is positive, as in the papers, but one star is no liking."""
        if not self._rules.is_dump or self._rules.like_threshold is not None:
            return None
        return default_threshold(self.log.read("interactions", "rating", "split"))
