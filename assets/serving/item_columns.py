"""The items' columns, in the forms that rules ask about."""

import json
import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from winnowrec.data_lake.errors import InputError, unknown
from winnowrec.data_lake.records.rules import Condition
from winnowrec.data_lake.sources.formats.numbers import as_amounts
from winnowrec.models.events import Floats, Integers, Marks

_OWN = ("item_id", "title", "description", "brand", "categories", "price", "group_id")
_OTHER_NAMES = {"category": "categories"}
_ROOT_SHARE = 0.9
_WHOLE = r"^(-?\d+)\.0+$"


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    cells: pl.Series
    """For each item, a list of values."""

    def meets(self, condition: Condition) -> Marks:
        """An item with no value meets only `none`."""
        marks = np.ones(len(self.cells), bool)
        if condition.any is not None:
            marks &= self._has(condition.any)
        if condition.none is not None:
            marks &= ~self._has(condition.none)
        if condition.min is not None:
            marks &= self._numbers >= condition.min
        if condition.max is not None:
            marks &= self._numbers <= condition.max
        return marks

    @cached_property
    def members(self) -> dict[str, Integers]:
        """The items that have each value, by the value in lower case."""
        groups = self._entries.group_by("value").agg("index")
        return {value: np.array(items) for value, items in groups.rows()}

    @cached_property
    def groups(self) -> csr_array:
        """Items × values. Among several values, one that nearly all items have is a tree's root."""
        entries = self._entries
        if entries["index"].is_duplicated().any():
            entries = entries.filter(pl.len().over("value") <= _ROOT_SHARE * len(self.cells))
        cells = entries["index"].to_numpy(), entries["value"].rank("dense").to_numpy()
        shape = len(self.cells), len(entries) + 1
        return csr_array((np.ones(len(entries), np.float32), cells), shape)

    def _has(self, values: list[str | bool | int | float]) -> Marks:
        marks = np.zeros(len(self.cells), bool)
        for value in values:
            marks[self.members.get(_plain(value), [])] = True
        return marks

    @cached_property
    def _entries(self) -> pl.DataFrame:
        text = pl.col("value").cast(pl.String).str.strip_chars().str.to_lowercase()
        entries = self.cells.to_frame("value").with_row_index().explode("value")
        plain = text.str.replace(_WHOLE, "${1}").replace("", None)
        return entries.with_columns(plain).drop_nulls().unique(maintain_order=True)

    @cached_property
    def _numbers(self) -> Floats:
        firsts = self.cells.list.first()
        numbers = firsts if firsts.dtype.is_numeric() else as_amounts(firsts)
        if firsts.count() and not numbers.count():
            raise InputError(f"A rule has min or max for {self.name!r}, which holds no numbers.")
        return numbers.cast(pl.Float64).fill_null(np.nan).to_numpy()


def _plain(value: object) -> str:
    return re.sub(_WHOLE, r"\1", str(value).strip().lower())


class ItemColumns:
    """The usual ones, and the items file's others. Each is prepared when it is first asked for."""

    def __init__(self, items: pl.DataFrame, earlier: ItemColumns | None = None) -> None:
        """`earlier` is of the same items, with other prices."""
        self._items = items
        self._prepared: dict[str, Column] = dict(earlier._prepared) if earlier else {}
        self._prepared.pop("price", None)
        self._attributes: list[dict[str, object]] = earlier._attributes if earlier else []
        if not earlier and "attributes" in items:
            self._attributes = [
                {_plain(name): value for name, value in json.loads(text or "{}").items()}
                for text in items["attributes"].to_list()
            ]
        self._names: set[str] = earlier._names if earlier else set().union(*self._attributes)

    def __getitem__(self, name: str) -> Column:
        name = _OTHER_NAMES.get(_plain(name), _plain(name))
        if name not in self._prepared:
            self._prepared[name] = Column(name, self._cells(name))
        return self._prepared[name]

    def _cells(self, name: str) -> pl.Series:
        own = [one for one in _OWN if one in self._items and self._items[one].count()]
        if name in own:
            cells = self._items[name]
            return (
                cells if isinstance(cells.dtype, pl.List) else cells.reshape((-1, 1)).arr.to_list()
            )
        if name not in self._names:
            raise unknown("item column", name[:60], [*own, *self._names])
        values = (attributes.get(name) for attributes in self._attributes)
        lists = (value if isinstance(value, list) else [value] for value in values)
        texts = [[str(one) for one in values if one is not None] for values in lists]
        return pl.Series(texts, dtype=pl.List(pl.String))
