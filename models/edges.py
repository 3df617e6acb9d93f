"""Graphs whose edge weights are learned: products that pass a gradient to each edge."""

import warnings
from functools import cached_property
from typing import Any, cast

import torch
from torch import Tensor

from .sparse import SparseMatrix


class Edges:
    """The cells of a sparse matrix. Weights are given in the order of its entries."""

    def __init__(self, cells: SparseMatrix) -> None:
        self.cells = cells

    @cached_property
    def _by_column(self) -> Tensor:
        return self.cells.columns.argsort(stable=True)

    def dots(self, left: Tensor, right: Tensor) -> Tensor:
        """For each edge, its row of `left` times its column's row of `right`."""
        return cast(Tensor, _Dots.apply(left, right, self))

    def spread(self, weights: Tensor, dense: Tensor) -> Tensor:
        """The weighted matrix times `dense`."""
        return cast(Tensor, _Spread.apply(weights, dense, self))

    def row_sums(self, weights: Tensor) -> Tensor:
        return weights.new_zeros(len(self.cells)).index_add(0, self.cells.rows, weights)

    def attention(self, left: Tensor, right: Tensor) -> Tensor:
        """The softmax of `dots` in each row. It does not shift them, so give it unit rows."""
        weights = self.dots(left, right).exp()
        return weights / self.row_sums(weights).index_select(0, self.cells.rows)

    def transposed(self, weights: Tensor) -> SparseMatrix:
        return self.cells.transposed.with_values(weights.index_select(0, self._by_column))


class _Dots(torch.autograd.Function):
    """Gathering both ends of every edge is fifty times slower."""

    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor, edges: Edges) -> Tensor:
        ctx.save_for_backward(left, right)
        ctx.edges, cells = edges, edges.cells
        parts = cells.offsets, cells.columns, cells.values, (len(cells), cells.width)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
            pattern = torch.sparse_csr_tensor(*parts, check_invariants=False)
        return cast(Tensor, torch.sparse.sampled_addmm(pattern, left, right.T, beta=0).values())

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None]:
        (left, right), edges, weights = ctx.saved_tensors, ctx.edges, gradients[0].contiguous()
        return edges.cells.with_values(weights) @ right, edges.transposed(weights) @ left, None


class _Spread(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weights: Tensor, dense: Tensor, edges: Edges) -> Tensor:
        ctx.save_for_backward(weights, dense)
        ctx.edges = edges
        return edges.cells.with_values(weights.detach()) @ dense

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None]:
        (weights, dense), edges, gradient = ctx.saved_tensors, ctx.edges, gradients[0].contiguous()
        return edges.dots(gradient, dense), edges.transposed(weights) @ gradient, None
