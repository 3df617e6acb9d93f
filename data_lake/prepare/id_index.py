"""The one mapping between text ids and the numbers of rows and columns."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import polars as pl

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True)
class IdIndex:
    ids: pl.Series
    """Id number n stands at place n."""

    @classmethod
    def of(cls, ids: pl.Series) -> Self:
        return cls(ids.filter(_starts(ids)).unique().sort())

    def __len__(self) -> int:
        return len(self.ids)

    def indices(self, ids: pl.Series) -> pl.Series:
        """Null for an unknown id."""
        numbered, starts = self.ids.to_frame("id").with_row_index(ids.name), _starts(ids)
        asked = ids.filter(starts).to_frame("id")
        found = asked.join(numbered, "id", "left", maintain_order="left")[ids.name]
        return found.gather(starts.cum_sum() - 1)

    def has(self, column: str) -> pl.Expr:
        return pl.col(column).is_in(self.ids.implode())

    @cached_property
    def by_id(self) -> dict[str, int]:
        """For a few ids at a time, as in a request."""
        return {name: index for index, name in enumerate(self.ids.to_list())}


def _starts(ids: pl.Series) -> pl.Series:
    """Marks the first of each run of equal ids. A user's rows are mostly together."""
    return ids.ne_missing(ids.shift()).scatter(range(min(len(ids), 1)), True)


def sparse_matrix(
    pairs: pl.DataFrame, rows: IdIndex, columns: IdIndex, values: pl.Series | None = None
) -> csr_array:
    """From a table whose first two columns are ids. Without `values`, each entry is 1."""
    from scipy.sparse import csr_array

    cells = tuple(
        index.indices(ids).cast(pl.Int32).to_numpy()
        for index, ids in zip((rows, columns), pairs, strict=False)
    )
    entries = np.ones(len(pairs), np.float32) if values is None else values.to_numpy()
    return csr_array((entries, cells), (len(rows), len(columns)))
