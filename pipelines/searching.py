"""A person's search, round by round."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import polars as pl

from winnowrec.data_lake.records.answers import SearchRecord

if TYPE_CHECKING:
    from winnowrec.assets.search.engine import SearchEngine
    from winnowrec.assets.search.engines import SearchEngines


@dataclass
class Search:
    engines: "SearchEngines"
    record: SearchRecord

    @property
    def engine(self) -> "SearchEngine":
        return self.engines.at_hand(self.record.dataset, self.record.method)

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
        self.record = self.engine.answer(record.search_id, len(record.rounds), liked, disliked)

    def _described(self, item_ids: Sequence[str]) -> pl.DataFrame:
        titles = self.engine.titles
        rows = [(item_id, titles.get(item_id)) for item_id in item_ids]
        table = pl.DataFrame(rows, {"item_id": pl.String, "title": pl.String}, orient="row")
        return table.with_row_index("number", 1)
