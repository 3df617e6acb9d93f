"""A served dataset's customers and items, to look up.

Polars does whatever grows with the shop. It frees the interpreter for the lists meanwhile.
"""

import threading
from functools import cached_property
from pathlib import Path
from weakref import WeakKeyDictionary

import polars as pl

from winnowrec.assets.cache.context import RunContext
from winnowrec.assets.serving.served_model import ServedModel
from winnowrec.assets.serving.shown_images import ShownImages
from winnowrec.data_lake.errors import ConflictError
from winnowrec.data_lake.records.serving import Serving

_MOST_WORDS = 10


class Directory:
    def __init__(self, context: RunContext) -> None:
        inputs = Serving(context.lake, context.name).inputs()
        if not {"interactions", "items"} <= inputs.keys():
            raise ConflictError(f"A new champion of {context.name} is taking over. Try again.")
        self._log, self._items = inputs["interactions"], inputs["items"]
        self.images = ShownImages(context, self._items)

    def find_customers(self, text: str) -> pl.DataFrame:
        """user_id, `events` and `last_seen`. The very id comes first, then the latest seen."""
        return _matching(self._customers, text, "user_id", pl.col("user_id"))

    def find_items(self, text: str) -> pl.Series:
        """Ids. The very id comes first, then those that the most customers like."""
        return _matching(self._item_texts, text, "item_id", pl.col("text"))["item_id"]

    def events_on(self, item_id: str) -> pl.DataFrame:
        """Newest first."""
        events = self._log.scan("events").filter(item_id=item_id).collect()
        return events.reverse().sort(
            "timestamp", descending=True, nulls_last=True, maintain_order=True
        )

    @cached_property
    def _customers(self) -> pl.DataFrame:
        rows = self._log.scan("events").drop_nulls("user_id").group_by("user_id")
        found = rows.agg(events=pl.len(), last_seen=pl.max("timestamp"))
        order = "last_seen", "events", "user_id"
        return found.sort(order, descending=[True, True, False], nulls_last=True).collect()

    @cached_property
    def _item_texts(self) -> pl.DataFrame:
        likes = self._log.scan("interactions").group_by("item_id").agg(pl.sum("is_positive"))
        text = pl.concat_str("item_id", "title", "brand", separator=" ", ignore_nulls=True)
        items = self._items.scan("items").join(likes, "item_id", "left")
        items = items.sort("is_positive", "item_id", descending=[True, False], nulls_last=True)
        return items.select("item_id", text=text).collect()


class Directories:
    """One for each served model, and gone with it: after a retraining, or `forget`."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._turn = folder, threading.Lock()
        self._made: WeakKeyDictionary[ServedModel, Directory] = WeakKeyDictionary()

    def of(self, dataset: str, served: ServedModel) -> Directory:
        with self._turn:
            if served not in self._made:
                self._made[served] = Directory(RunContext(self._folder, dataset))
            return self._made[served]


def _matching(table: pl.DataFrame, text: str, id_column: str, within: pl.Expr) -> pl.DataFrame:
    """The rows that have every word of `text`, in any letter case."""
    if not (words := text.split()[:_MOST_WORDS]):
        return table
    found = table.filter(within.str.contains(f"(?i){pl.escape_regex(word)}") for word in words)
    is_exact = pl.col(id_column) == text
    return pl.concat([found.filter(is_exact), found.filter(~is_exact)])
