"""A person's search, round by round."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import polars as pl

from winnowrec.data_lake.ids import Id, id_texts
from winnowrec.data_lake.records.answers import SearchRecord

if TYPE_CHECKING:
    from winnowrec.assets.search.engine import SearchEngine
    from winnowrec.assets.search.engines import SearchEngines


@dataclass
class Search:
    """An interactive search, as `api.search` starts it.

    Attributes:
        engines: The loaded models, one of which chooses each round.
        record: The stored rounds, with the search's id, user, query and method.
    """

    engines: "SearchEngines"
    record: SearchRecord

    @property
    def engine(self) -> "SearchEngine":
        """The one of `engines` for this dataset and method."""
        return self.engines.at_hand(self.record.dataset, self.record.method)

    @property
    def shown(self) -> pl.DataFrame:
        """This round's number, item_id and title; empty once every item has been shown."""
        return self._described(self.record.rounds[-1].shown)

    @property
    def liked(self) -> pl.DataFrame:
        """All that has been liked so far, with the columns of `shown`."""
        return self._described(self.record.liked)

    def answer(self, liked: Iterable[Id] = (), disliked: Iterable[Id] = ()) -> None:
        """Store the answers to this round, and go on to the next.

        Args:
            liked: Item ids from `shown`.
            disliked: Likewise. An item in neither is passed over.
        Raises:
            InputError: An item was not shown or is in both, or the round is already answered.
        """
        record = self.record
        self.record = self.engine.answer(
            record.search_id, len(record.rounds), id_texts(liked), id_texts(disliked)
        )

    def _described(self, item_ids: Sequence[str]) -> pl.DataFrame:
        ids = pl.Series("item_id", item_ids, pl.String).to_frame()
        titles = self.engine.described.select("item_id", "title")
        table = ids.join(titles, "item_id", "left", maintain_order="left")
        return table.with_row_index("number", 1)
