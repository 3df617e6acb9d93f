"""A row-compressed matrix whose product with a dense one is fast in both directions."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, cast

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag


@dataclass(frozen=True)
class SparseMatrix:
    """Row r holds `columns[offsets[r]:offsets[r + 1]]`, in the order that they were given."""

    offsets: Tensor
    columns: Tensor
    values: Tensor
    width: int

    @classmethod
    def from_entries(
        cls, rows: Tensor, columns: Tensor, shape: tuple[int, int], values: Tensor | None = None
    ) -> Self:
        if values is None:
            values = torch.ones(len(rows), device=rows.device)
        order = rows.argsort(stable=True)
        offsets = _offsets(rows.bincount(minlength=shape[0]))
        return cls(offsets, columns[order], values[order], shape[1])

    @classmethod
    def of_padded(cls, columns: Tensor, values: Tensor, filled: Tensor, width: int) -> Self:
        """From a row of columns and of values for each row, where `filled` marks them."""
        return cls(_offsets(filled.sum(1)), columns[filled], values[filled], width)

    @classmethod
    def empty(cls, shape: tuple[int, int], device: torch.device) -> Self:
        none = torch.zeros(0, dtype=torch.long, device=device)
        return cls.from_entries(none, none, shape)

    @classmethod
    def picking(cls, rows: Tensor, width: int) -> Self:
        """Its product picks `rows`. Unlike indexing, it sums a bfloat16 gradient in float32."""
        offsets = torch.arange(len(rows) + 1, device=rows.device)
        return cls(offsets, rows, torch.ones(len(rows), device=rows.device), width)

    @classmethod
    def diagonal(cls, marked: Tensor) -> Self:
        """1 on the diagonal wherever the mask is true."""
        places = marked.nonzero().flatten()
        return cls.from_entries(places, places, (len(marked), len(marked)))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def lengths(self) -> Tensor:
        return self.offsets.diff()

    @cached_property
    def rows(self) -> Tensor:
        """The row of each entry."""
        return torch.repeat_interleave(self.lengths)

    @cached_property
    def places(self) -> Tensor:
        """The place of each entry in its row, from 0."""
        return torch.arange(len(self.columns), device=self.columns.device) - self.offsets[self.rows]

    @cached_property
    def column_counts(self) -> Tensor:
        return self.columns.bincount(minlength=self.width)

    @cached_property
    def transposed(self) -> Self:
        return self.from_entries(self.columns, self.rows, (self.width, len(self)), self.values)

    @cached_property
    def _sorted_cells(self) -> Tensor:
        """Ends with one past the last, so that every search finds a place."""
        cells = (self.rows * self.width + self.columns).sort().values
        return torch.nn.functional.pad(cells, (0, 1), value=len(self) * self.width)

    def has(self, rows: Tensor, columns: Tensor) -> Tensor:
        """Whether there is an entry at each (row, column)."""
        cells, known = rows * self.width + columns, self._sorted_cells
        return known[torch.searchsorted(known, cells)] == cells

    def at(self, rows: Tensor, columns: Tensor) -> Tensor:
        """The value at each (row, column), all of which have an entry."""
        cells, order = (self.rows * self.width + self.columns).sort()
        return self.values[order[torch.searchsorted(cells, rows * self.width + columns)]]

    def with_values(self, values: Tensor) -> Self:
        return replace(self, values=values)

    def take(self, rows: Tensor) -> Self:
        """The given rows, in the given order."""
        lengths = self.lengths[rows]
        offsets = _offsets(lengths)
        shifts = (self.offsets[rows] - offsets[:-1]).repeat_interleave(lengths)
        entries = shifts + torch.arange(len(shifts), device=shifts.device)
        return type(self)(offsets, self.columns[entries], self.values[entries], self.width)

    def keep(self, entries: Tensor) -> Self:
        """The same rows with only the entries that the mask marks."""
        offsets = _offsets(entries)[self.offsets]
        return type(self)(offsets, self.columns[entries], self.values[entries], self.width)

    def last(self, count: int) -> Self:
        """At most the last `count` entries of each row."""
        return self.keep(self.lengths[self.rows] - self.places <= count)

    def within(self, columns: Tensor) -> Self:
        """Only the given ascending columns, renumbered from 0."""
        places = torch.searchsorted(columns, self.columns).clamp_(max=len(columns) - 1)
        renumbered = replace(self, columns=places, width=len(columns))
        return renumbered.keep(columns[places] == self.columns)

    def dense(self) -> Tensor:
        zeros = self.values.new_zeros(len(self), self.width)
        return zeros.index_put_((self.rows, self.columns), self.values)

    def padded(self, least_width: int = 0) -> tuple[Tensor, Tensor]:
        """Each row's columns and then -1, and its values and then minus infinity."""
        shape = len(self), max(least_width, int(self.lengths.max()))
        columns, values = self.columns.new_full(shape, -1), self.values.new_full(shape, -torch.inf)
        columns[self.rows, self.places], values[self.rows, self.places] = self.columns, self.values
        return columns, values

    def __add__(self, other: Self) -> Self:
        """A cell that both have stays two entries, which products sum."""
        rows, columns = torch.cat([self.rows, other.rows]), torch.cat([self.columns, other.columns])
        values = torch.cat([self.values, other.values])
        return self.from_entries(rows, columns, (len(self), self.width), values)

    def scaled(self, factor: Tensor | float) -> Self:
        return self.with_values(self.values * factor)

    def row_sums(self) -> Tensor:
        return self.values.new_zeros(len(self)).index_add_(0, self.rows, self.values)

    def column_sums(self) -> Tensor:
        return self.values.new_zeros(self.width).index_add_(0, self.columns, self.values)

    def __matmul__(self, dense: Tensor) -> Tensor:
        """The gradient reaches `dense` alone."""
        return cast(Tensor, _Product.apply(dense, self, False))

    def times_few_rows(self, table: Tensor) -> Tensor:
        """The product, with a sparse gradient: nothing costs in step with the table's length."""
        return cast(Tensor, _Product.apply(table, self, True))


def _offsets(lengths: Tensor) -> Tensor:
    return torch.nn.functional.pad(lengths.cumsum(0), (1, 0))


class _Product(torch.autograd.Function):
    """`embedding_bag` is several times faster than `sparse.mm`, but its own backward sorts."""

    @staticmethod
    def forward(ctx: Any, dense: Tensor, matrix: SparseMatrix, sparse: bool) -> Tensor:
        ctx.matrix, ctx.sparse, ctx.shape = matrix, sparse, dense.shape
        return embedding_bag(
            matrix.columns,
            dense.detach().contiguous(),
            matrix.offsets,
            mode="sum",
            per_sample_weights=matrix.values.to(dense.dtype),
            include_last_offset=True,
        )

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        if not ctx.sparse:
            return ctx.matrix.transposed @ gradients[0], None, None
        touched, places = ctx.matrix.columns.unique(return_inverse=True)
        values = replace(ctx.matrix, columns=places, width=len(touched)).transposed @ gradients[0]
        rows = touched.unsqueeze(0)
        return torch.sparse_coo_tensor(rows, values, ctx.shape, check_invariants=False), None, None
