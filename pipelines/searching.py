"""A person's search, for Python programs and in the terminal."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import polars as pl

from winnowrec.data_lake.answers import SearchRecord

from .output import show

if TYPE_CHECKING:
    from winnowrec.assets.stages.guide import Guide

_HELP = "Type the numbers that you like, and -3 to dislike 3. Enter alone goes on; q stops."


@dataclass
class Search:
    guide: "Guide"
    record: SearchRecord

    @property
    def shown(self) -> pl.DataFrame:
        """This round's number, item_id and title; empty once every item has been shown."""
        return self._described(self.record.rounds[-1].shown)

    @property
    def liked(self) -> pl.DataFrame:
        return self._described(self.record.liked)

    def answer(self, liked: Collection[str] = (), disliked: Collection[str] = ()) -> None:
        """Store the answers to this round, by item id, and go on to the next."""
        record = self.record
        self.record = self.guide.answer(record.search_id, len(record.rounds), liked, disliked)

    def _described(self, item_ids: Sequence[str]) -> pl.DataFrame:
        rows = [(item_id, self.guide.titles.get(item_id)) for item_id in item_ids]
        table = pl.DataFrame(rows, {"item_id": pl.String, "title": pl.String}, orient="row")
        return table.with_row_index("number", 1)


def converse(search: Search) -> None:
    print(f"Searching with {search.record.method}. {_HELP}")
    while len(shown := search.shown):
        print(f"\nRound {len(search.record.rounds)}")
        show(shown)
        numbers = _ask(len(shown))
        if numbers is None:
            break
        item_ids = shown["item_id"]
        search.answer(
            [item_ids[n - 1] for n in numbers if n > 0],
            [item_ids[-n - 1] for n in numbers if n < 0],
        )
    else:
        print("\nEvery item has been shown.")
    print(f"\nYou liked {len(search.liked)}. The answers are in the table answers.")
    if len(search.liked):
        show(search.liked)


def _ask(count: int) -> list[int] | None:
    """None to stop."""
    allowed = {f"{sign}{n}" for n in range(1, count + 1) for sign in ("", "+", "-")}
    while True:
        try:
            words = re.findall(r"[^\s,;]+", input("> ").lower())
        except (EOFError, KeyboardInterrupt):
            return None
        if words in (["q"], ["quit"]):
            return None
        if allowed.issuperset(words):
            numbers = [int(word) for word in words]
            if not any(-n in numbers for n in numbers):
                return numbers
        print(f"Use 1 to {count}, each either liked or disliked. {_HELP}")
