"""Why an item is in a list, in words for the customer."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import polars as pl

from winnowrec.data_lake.records.list_kinds import Kind

from .sales import Sales

_UNIT_DAYS = {"month": 365.25 / 12, "week": 7}
_ROUNDING = 0.07


class Like(NamedTuple):
    is_sale: bool
    gap_days: float | None


class Reasons:
    def __init__(self, sales: Sales, rows: pl.DataFrame, titles: Mapping[str, str | None]) -> None:
        """For the users of `rows`, their summaries. All is computed now, to be looked up later."""
        likes = sales.marked(rows).filter(pl.col("is_sale") | pl.col("is_weak"))
        likes = likes.select("user_id", "item_id", "is_sale")
        habits = sales.habits(likes["user_id"])
        self._likes = likes.join(habits, ["user_id", "item_id"], "left").sort("user_id").rechunk()
        self._fast, self._titles = sales.selling_fast(), titles
        self._verb = "buy" if sales.are_purchases else "come back to"

    def likes_of(self, user_id: str) -> dict[str, Like]:
        users = self._likes["user_id"]
        start, end = users.search_sorted(user_id, "left"), users.search_sorted(user_id, "right")
        return {item: Like(*rest) for _, item, *rest in self._likes[start:end].rows()}

    def of(
        self, kind: Kind, item_id: str, because: Sequence[str], likes: Mapping[str, Like]
    ) -> str | None:
        """The most personal one. `because` are the items that led to it, the strongest first."""
        if own := likes.get(item_id):
            if not own.is_sale:
                return "you looked at this"
            if own.gap_days:
                return f"you {self._verb} this about every {span(own.gap_days)}"
        if item_id in self._fast:
            return "selling fast"
        if own:
            return "you have had this before"
        for cause in (cause for cause in because if cause in likes and self._titles.get(cause)):
            verb = "liked" if likes[cause].is_sale else "looked at"
            words = "goes with" if kind is Kind.TOGETHER else f"because you {verb}"
            return f"{words} {self._titles[cause]}"
        return None


def likes_of_basket(item_ids: Sequence[str]) -> dict[str, Like]:
    return dict.fromkeys(item_ids, Like(is_sale=True, gap_days=None))


def span(days: float) -> str:
    """As it follows "every": in the largest unit that is near enough."""
    unit, count = "day", round(days)
    for name, length in _UNIT_DAYS.items():
        if days >= 2 * length or abs(round(days / length) * length - days) <= _ROUNDING * days:
            unit, count = name, round(days / length)
            break
    return unit if count == 1 else f"{count} {unit}s"
