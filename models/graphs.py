"""Weigh and normalise item graphs and the user-item graph, and propagate over them."""

import math
from typing import Any, cast

import torch
from torch import Tensor

from .ranking.top_items import top_k
from .sparse import SparseMatrix

_PROBED_LIKES = 50_000
_LEAST_LIFT = 1e-6


def rank_weighted(graph: SparseMatrix, decay: float) -> SparseMatrix:
    """Divide each edge by its rank in the row to the power `decay`."""
    return graph.scaled((graph.places + 1.0) ** -decay)


def normalised(graph: SparseMatrix) -> SparseMatrix:
    """D^-1/2 A D^-1/2, where D holds the row sums."""
    sums = graph.row_sums()
    scale = sums.rsqrt().masked_fill_(sums == 0, 0)
    return graph.scaled(scale[graph.rows] * scale[graph.columns])


def degree_normalised(likes: SparseMatrix) -> SparseMatrix:
    """Users × items, each entry over sqrt(its user's degree × its item's), which sum weights."""
    return likes.scaled((likes.row_sums()[likes.rows] * likes.column_sums()[likes.columns]).rsqrt())


def row_means(graph: SparseMatrix) -> SparseMatrix:
    """Its product is the mean over each row's entries."""
    return graph.with_values(1 / graph.lengths[graph.rows])


def with_loops(graph: SparseMatrix, marked: Tensor) -> SparseMatrix:
    """The papers rank every item by cosine, so one that has the content is its own nearest."""
    return SparseMatrix.diagonal(marked) + graph


def thinned(likes: SparseMatrix, dropout: float, weights: Tensor | None = None) -> SparseMatrix:
    """The normalised user-item graph without a share of the likes, the light ones sooner."""
    # The first to ring of exponential clocks are a weighted draw without replacement.
    clocks = torch.empty_like(likes.values).exponential_()
    clocks = clocks if weights is None else clocks / weights
    last = clocks.kthvalue(math.ceil((1 - dropout) * len(clocks))).values
    return bipartite(degree_normalised(likes.keep(clocks <= last)))


def strongest_links(users: Tensor, items: Tensor, count: int) -> SparseMatrix:
    """Users × items: the `count` items whose vectors have the largest product with each user's."""
    shape, everyone = (len(users), len(items)), torch.arange(len(users), device=users.device)
    nothing = SparseMatrix.empty(shape, users.device)
    best, _ = top_k(lambda rows: users[rows] @ items.T, everyone, count, nothing)
    return SparseMatrix.from_entries((best >= 0).nonzero()[:, 0], best[best >= 0], shape)


def bipartite(matrix: SparseMatrix) -> SparseMatrix:
    """The symmetric adjacency of a users × items matrix; users are the first nodes."""
    users, items, nodes = matrix.rows, matrix.columns + len(matrix), len(matrix) + matrix.width
    rows, columns = torch.cat([users, items]), torch.cat([items, users])
    return SparseMatrix.from_entries(rows, columns, (nodes, nodes), matrix.values.repeat(2))


def propagate(symmetric: SparseMatrix, embeddings: Tensor, layers: int) -> Tensor:
    """The mean of E, AE, ..., A^layers E."""
    return cast(Tensor, _Propagation.apply(embeddings, symmetric, layers))


class _Propagation(torch.autograd.Function):
    """A polynomial in a symmetric matrix is its own backward pass, and keeps no layer."""

    @staticmethod
    def forward(ctx: Any, embeddings: Tensor, graph: SparseMatrix, layers: int) -> Tensor:
        ctx.graph, ctx.layers = graph, layers
        total = share = embeddings / (layers + 1)
        for _ in range(layers):
            total = (graph @ total).add_(share)
        return total

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return propagate(ctx.graph, gradients[0], ctx.layers), None, None


def co_like_shares(likes: SparseMatrix, graphs: list[SparseMatrix]) -> list[float]:
    """How much more often than by chance each graph joins co-liked items, as shares of 1."""
    stride = max(1, len(likes.columns) // _PROBED_LIKES)
    users, items = likes.rows[::stride], likes.columns[::stride]
    lifts = []
    for graph in graphs:
        edges = graph.take(items)
        owners = users[edges.rows]
        chance = likes.column_counts[edges.columns] * likes.lengths[owners] / len(likes.columns)
        surplus = likes.has(owners, edges.columns).sum() - chance.clamp(max=1).sum()
        lifts.append(max(surplus.item() / max(len(owners), 1), _LEAST_LIFT))
    return [lift / sum(lifts) for lift in lifts]
