"""The lists that a shop would make in SQL. Each has user_id, rank and item_id."""

from dataclasses import dataclass

import polars as pl

_HALF_LIFE_DAYS = 60
_PAIR = ["user_id", "item_id"]


@dataclass(frozen=True)
class Rivals:
    users: pl.Series
    items: pl.Series
    """Those that may be listed, the best-seller first."""
    k: int

    def recent_bestsellers(self, barred: pl.DataFrame) -> pl.DataFrame:
        """`barred` has the users and items that must not meet."""
        counts = barred.group_by("user_id").len()
        depth = (pl.col("len").fill_null(0) + self.k).clip(upper_bound=len(self.items))
        users = self.users.to_frame("user_id").join(counts, "user_id", "left")
        places = users.select("user_id", place=pl.int_ranges(depth, dtype=pl.UInt32))
        found = places.explode("place").join(self._places, "place")
        return self._top(found.join(barred, _PAIR, "anti").sort("user_id", "place"))

    def most_ordered(self, sales: pl.DataFrame, barred: pl.DataFrame) -> pl.DataFrame:
        """A user's own items by the days on which they were bought, and then the best-sellers."""
        day = pl.col("timestamp").dt.epoch("d")
        own = sales.filter(pl.col("user_id").is_in(self.users.implode())).drop_nulls("timestamp")
        own = own.select(*_PAIR, age=day.max().over("user_id") - day).unique().sort("age")
        weights = own.group_by(_PAIR).agg(weight=(0.5 ** (pl.col("age") / _HALF_LIFE_DAYS)).sum())
        found = weights.join(barred, _PAIR, "anti").join(self._places, "item_id")
        found = found.sort("weight", "place", descending=[True, False])
        both = pl.concat(part.select(_PAIR) for part in (found, self.recent_bestsellers(barred)))
        both = both.unique(keep="first", maintain_order=True)
        return self._top(both.sort("user_id", maintain_order=True))

    @property
    def _places(self) -> pl.DataFrame:
        return self.items.to_frame("item_id").with_row_index("place")

    def _top(self, ordered: pl.DataFrame) -> pl.DataFrame:
        rank = pl.int_range(1, pl.len() + 1, dtype=pl.Int32).over("user_id")
        lists = ordered.select("user_id", rank.alias("rank"), "item_id")
        return lists.filter(pl.col("rank") <= self.k)
