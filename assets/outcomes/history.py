"""A dataset's rows at one time, in the shapes that outcomes are measured on."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

import polars as pl

from winnowrec.assets.serving.sales import Sales
from winnowrec.data_lake.prepare.summaries import whole_histories
from winnowrec.data_lake.sources.raw import completed
from winnowrec.data_lake.storage.store import Artifact

SALE = pl.Schema(
    {
        "user_id": pl.String(),
        "item_id": pl.String(),
        "timestamp": pl.Datetime("us"),
        "order_id": pl.String(),
    }
)
_TIME = pl.col("timestamp")
# No time zone is further ahead of UTC.
_AHEAD = timedelta(days=1)


@dataclass(frozen=True)
class History:
    rows: Artifact
    """A result of the stage `interactions`."""

    @property
    def has_times(self) -> bool:
        return not self._recent.is_empty()

    @cached_property
    def sales(self) -> pl.DataFrame:
        """The columns of `SALE`. A guest's has no user."""
        read = "^(user_id|item_id|timestamp|order_id|rating|strength|is_positive)$"
        events = self._rules.marked(self.rows.read("events", read))
        return completed(events.filter("is_sale"), SALE).select(SALE.names())

    def pairs(self) -> pl.DataFrame:
        """What each user has touched, with `is_sale` and `is_weak`. An impression is no touch."""
        pairs = self._rules.marked(whole_histories(self.rows).collect())
        return pairs.filter(pl.col("strength").ne_missing(0))

    def bestsellers(self) -> pl.DataFrame:
        """rank, item_id and sales: the recent ones, or all without real times."""
        sold = self._recent if self.has_times else self.sales.group_by("item_id").len("sales")
        return sold.sort("sales", "item_id", descending=[True, False]).with_row_index("rank", 1)

    def newest(self, at: datetime) -> datetime | None:
        """The time of the newest row as of `at`. A stray date in the future does not count."""
        if not self.has_times:
            return None
        times = self.rows.read("events", "timestamp")
        newest = pl.coalesce(_TIME.filter(at + _AHEAD >= _TIME).max(), _TIME.max())
        found: datetime = times.select(newest).item()
        return found

    @cached_property
    def _rules(self) -> Sales:
        return Sales(self.rows)

    @cached_property
    def _recent(self) -> pl.DataFrame:
        return self._rules.recent()
