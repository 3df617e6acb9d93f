"""Why an item is in a list, in words for the customer."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import polars as pl

from winnowrec.data_lake.records.list_kinds import Kind

from .sales import Sales

_UNIT_DAYS = {"month": 365.25 / 12, "week": 7}
_ROUNDING = 0.07
_PAIR = ["user_id", "item_id"]


class Facts(NamedTuple):
    """All that decides a reason."""

    is_sale: bool | None
    """Whether the user has had the item or only looked at it; None if neither."""
    gap_days: float | None
    is_fast: bool
    cause_title: str | None
    cause_is_sale: bool | None


class Reasons:
    def __init__(self, sales: Sales, rows: pl.DataFrame, titles: Mapping[str, str | None]) -> None:
        """For the users of `rows`, their summaries. All is computed now, to be looked up later."""
        likes = sales.marked(rows).filter(pl.col("is_sale") | pl.col("is_weak"))
        self._likes = likes.select(*_PAIR, "is_sale")
        self._habits = sales.habits(likes["user_id"])
        self._gaps = {(user, item): gap for user, item, gap in self._habits.rows()}
        self._fast, self._titles = sales.selling_fast, titles
        self._verb = "buy" if sales.are_purchases else "come back to"

    def of(
        self,
        kind: Kind,
        user_id: str | None,
        item_id: str,
        because: Sequence[str],
        likes: Mapping[str, bool],
    ) -> str | None:
        """`because` led to it, the strongest first. `likes` says of each whether it is a sale."""
        cause = next((one for one in because if one in likes and self._titles.get(one)), "")
        gap, is_fast = self._gaps.get((user_id, item_id)), item_id in self._fast
        title = self._titles[cause] if cause else None
        return self._words(kind, Facts(likes.get(item_id), gap, is_fast, title, likes.get(cause)))

    def of_table(self, kind: Kind, lists: pl.DataFrame) -> pl.Series:
        """For lists with the column `cause`: the item with a title that did most for each row."""
        if kind.is_for_users:
            is_theirs = pl.col("user_id").is_in(lists["user_id"].unique().implode())
            likes = self._likes.filter(is_theirs)
            causes = likes.rename({"item_id": "cause", "is_sale": "cause_is_sale"})
            for known, keys in ((likes, _PAIR), (self._habits, _PAIR)):
                lists = lists.join(known, keys, "left", maintain_order="left")
            lists = lists.join(causes, ["user_id", "cause"], "left", maintain_order="left")
        else:
            lists = lists.with_columns(
                is_sale=pl.lit(None, pl.Boolean),
                gap_days=pl.lit(None, pl.Float64),
                cause_is_sale=True,
            )
        titles = pl.col("cause").replace_strict(self._titles, default=None, return_dtype=pl.String)
        facts = lists.with_columns(
            is_fast=pl.col("item_id").is_in(list(self._fast)),
            cause_title=pl.when(pl.col("cause_is_sale").is_not_null()).then(titles),
        ).select(Facts._fields)
        distinct = facts.unique()
        words = [self._words(kind, Facts(*row)) for row in distinct.rows()]
        worded = distinct.with_columns(reason=pl.Series(words, dtype=pl.String))
        found = facts.join(worded, Facts._fields, "left", nulls_equal=True, maintain_order="left")
        return found["reason"]

    def _words(self, kind: Kind, facts: Facts) -> str | None:
        """The most personal reason."""
        if facts.is_sale is False:
            return "you looked at this"
        if facts.is_sale and facts.gap_days:
            return f"you {self._verb} this about every {span(facts.gap_days)}"
        if facts.is_fast:
            return "selling fast"
        if facts.is_sale:
            return "you have had this before"
        if not facts.cause_title:
            return None
        verb = "liked" if facts.cause_is_sale else "looked at"
        words = "goes with" if kind is Kind.TOGETHER else f"because you {verb}"
        return f"{words} {facts.cause_title}"


def span(days: float) -> str:
    """As it follows "every": in the largest unit that is near enough."""
    unit, count = "day", round(days)
    for name, length in _UNIT_DAYS.items():
        if days >= 2 * length or abs(round(days / length) * length - days) <= _ROUNDING * days:
            unit, count = name, round(days / length)
            break
    return unit if count == 1 else f"{count} {unit}s"
