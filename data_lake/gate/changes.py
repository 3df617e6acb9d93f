"""Which events have come and gone between two readings of a dataset."""

from dataclasses import dataclass
from typing import Self

import polars as pl

from winnowrec.data_lake.sources.raw import completed

_TELLING = pl.Schema(
    {
        "user_id": pl.String,
        "item_id": pl.String,
        "timestamp": pl.Date,
        "rating": pl.Float64,
        "strength": pl.Float64,
    }
)


@dataclass(frozen=True)
class Changes:
    """An event that was edited is both lost and added."""

    added: pl.DataFrame
    lost: pl.DataFrame

    @classmethod
    def between(cls, then: pl.DataFrame, now: pl.DataFrame) -> Self:
        """Events are alike if they differ only in their order or time of day, as a live event
        may from the exported row that takes its place."""
        before, after = _marks(then), _marks(now)
        signed = [before.to_frame().with_columns(more=-1), after.to_frame().with_columns(more=1)]
        counts = pl.concat(signed).group_by("mark").sum()
        fewer = counts.with_columns(-pl.col("more"))
        return cls(_surplus(now, after, counts), _surplus(then, before, fewer))

    @property
    def gone(self) -> pl.DataFrame:
        """The lost ones, but for live events that an export has brought under another date, or
        under the name of a guest who then signed in."""
        what = ["item_id", "strength"]
        others = self.lost.join(self.added, ["user_id", *what], "anti", nulls_equal=True)
        guests, known = (
            others.filter(pl.col("user_id").is_null() == flag) for flag in (True, False)
        )
        return pl.concat([known, guests.join(self.added, what, "anti")])

    @property
    def users(self) -> pl.Series:
        return pl.concat([self.added["user_id"], self.lost["user_id"]]).drop_nulls().unique()


def _marks(events: pl.DataFrame) -> pl.Series:
    telling = completed(events, _TELLING).select(_TELLING.names()).cast(_TELLING)
    return telling.hash_rows().alias("mark")


def _surplus(events: pl.DataFrame, marks: pl.Series, counts: pl.DataFrame) -> pl.DataFrame:
    """The last `more` events with each mark."""
    more = pl.col("more")
    rows = marks.to_frame().with_row_index()
    rows = rows.join(counts.filter(more > 0), "mark", maintain_order="left")
    return events[rows.filter(pl.int_range(pl.len(), 0, -1).over("mark") <= more)["index"]]
