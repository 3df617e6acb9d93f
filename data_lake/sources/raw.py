"""The one shape that every reader gives."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.prepare.splits import SPLITS

from .filters import Filters
from .forgotten import Forgotten
from .intake import Intake

INTERACTIONS = pl.Schema(
    {
        "user_id": pl.String(),
        "item_id": pl.String(),
        "rating": pl.Float64(),
        "timestamp": pl.Datetime("us"),
        "split": SPLITS,
    }
)
ITEMS = pl.Schema(
    {
        "item_id": pl.String(),
        "title": pl.String(),
        "description": pl.String(),
        "brand": pl.String(),
        "categories": pl.List(pl.String),
        "image": pl.List(pl.String),
        "available": pl.Boolean(),
    }
)
SHOP_COLUMNS = ("order_id", "session_id", "event", "quantity", "price", "group_id", "attributes")
"""Beside those of `INTERACTIONS` or `ITEMS`. A table has only those that its files have."""
_TEXT = pl.Schema({"text": pl.String()})
Vectors = NDArray[np.float32]


@dataclass(frozen=True)
class RawData:
    interactions: pl.DataFrame
    """In the file's order, repeats and all."""
    items: pl.DataFrame
    """One row an item."""
    friends: pl.DataFrame | None
    """user_id and friend_id."""
    rejected: pl.DataFrame
    left_out: Mapping[str, int]
    has_text: bool


class Source(ABC):
    """The files of one dataset."""

    kind: str
    is_dump = True
    """A published dump or benchmark takes the papers' defaults."""
    lists_unsold_items = True
    """False where the items file covers far more than this dataset."""
    tells_stock = False
    """Whether only those items are on offer that it lists as available."""

    unused: Sequence[Path] = ()
    images: Path | None = None
    filters = Filters()
    forgotten = Forgotten()

    def __init__(self, files: dict[str, Path]) -> None:
        """All that are read, by role. `text_vectors` and `image_vectors` are ready-made."""
        self.files = files

    @abstractmethod
    def interactions(self, intake: Intake) -> Iterator[pl.DataFrame]:
        """Sound rows, in batches, with any of `text` and the columns of `INTERACTIONS`."""

    @abstractmethod
    def items(self, intake: Intake, sold: pl.Series | None) -> pl.DataFrame:
        """With any of the columns of `ITEMS`. `sold` is None if the interactions come later."""

    def friends(self, intake: Intake, users: pl.Series) -> pl.DataFrame | None:
        return None

    def vectors(self, modality: str, item_ids: pl.Series) -> Vectors:
        """The ready-made ones, with a row of zeros for an item that has none."""
        raise NotImplementedError

    def read(self) -> RawData:
        intake = Intake()
        items = self._chosen_items(intake)
        batches = self._kept(intake, items, INTERACTIONS)
        rows = pl.concat([INTERACTIONS.to_frame(), *batches], how="diagonal")
        intake.rejected()
        if rows.is_empty():
            first = next(iter(self.files.values()))
            causes = "".join(f" {n:,} {what} are left out." for what, n in intake.left_out.items())
            raise InputError(f"{first} gives no interactions.{causes}")
        if items is None:
            items = self.items(intake, rows["item_id"].unique())
        distinct = pl.col("item_id").is_last_distinct()
        items = intake.kept(conform(items, ITEMS), distinct, "items' earlier descriptions")
        friends = self.friends(intake, rows["user_id"])
        rejected = self.forgotten.unquoted(intake.rejected())
        return RawData(rows, items, friends, rejected, dict(intake.left_out), intake.has_text)

    def texts(self, places: pl.Series) -> pl.Series:
        """The review texts of these rows of `read`'s interactions, from the files once more."""
        intake, ascending = Intake(wants_text=True), places.sort().to_numpy()
        found, start = [_TEXT.to_frame()], 0
        for batch in self._kept(intake, self._chosen_items(intake), _TEXT):
            first, last = ascending.searchsorted([start, start + len(batch)])
            # Through Python's strings, or a few rows would keep their whole batch in memory.
            texts = batch["text"].gather(ascending[first:last] - start).to_list()
            found.append(pl.DataFrame({"text": texts}, _TEXT))
            start += len(batch)
        return pl.concat(found)["text"].gather(places.rank("ordinal") - 1)

    def _chosen_items(self, intake: Intake) -> pl.DataFrame | None:
        return self.filters.chosen(self.items(intake, None)) if self.filters.chooses_items else None

    def _kept(
        self, intake: Intake, items: pl.DataFrame | None, schema: pl.Schema
    ) -> Iterator[pl.DataFrame]:
        for batch in self.interactions(intake):
            rows = self.forgotten.without(completed(batch, INTERACTIONS), intake)
            yield conform(self.filters.kept(rows, items, intake), schema)


def completed[Frame: (pl.DataFrame, pl.LazyFrame)](frame: Frame, schema: pl.Schema) -> Frame:
    """With nulls for the schema's columns that it lacks."""
    present = frame.collect_schema()
    absent = [pl.lit(None, kind).alias(n) for n, kind in schema.items() if n not in present]
    filled = frame.with_columns(absent)
    return filled if present else filled.clear()  # literals alone would make a row


def conform(frame: pl.DataFrame, schema: pl.Schema) -> pl.DataFrame:
    """The schema's columns, and any of `SHOP_COLUMNS`."""
    more = [name for name in SHOP_COLUMNS if name in frame]
    return completed(frame, schema).select(*schema, *more).cast(schema)


def blank_as_null(text: pl.Expr) -> pl.Expr:
    return text.str.strip_chars().replace("", None)


def tidy_names(names: pl.Expr) -> pl.Expr:
    """A list without blanks and repeats."""
    filled = names.list.eval(blank_as_null(pl.element().cast(pl.String)).drop_nulls())
    return filled.list.unique(maintain_order=True)
