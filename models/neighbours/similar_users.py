"""Each user's most alike other users (DDM-AEDA, section 3.2), sparse and a block at a time."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, diags_array

_PAIRS_A_BLOCK = 4_000_000
_PAIRS_A_USER, _PAIRS_OF_ANY_DATA = 10_000, 200_000_000
_NO_SPREAD = 1e-9

Edges = tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.float64]]
"""Users, their neighbours and the similarities; each user's nearest first."""


def user_neighbours(
    ratings: csr_array, friends: csr_array, k: int, shrinkage: float, friend_weight: float
) -> Edges:
    """Pearson's r over the items that both rated, times n / (n + `shrinkage`) for n such items.

    Where all ratings are alike it is taken over the whole catalogue, between having an item and
    not. A friend gets `friend_weight` on top. Only a positive similarity makes a neighbour.
    """
    # Above zero, so that no product below drops an entry and all have the same ones.
    values = csr_array((ratings.data - ratings.data.min() + 1.0, ratings.indices, ratings.indptr),
                       ratings.shape)  # fmt: skip
    marks, squares = values.sign(), values.power(2)
    candidates = diags_array(_candidates(marks), format="csr", dtype=float)
    by_item = [csr_array((candidates @ matrix).T) for matrix in (marks, values, squares)]
    sizes, parts = np.diff(marks.indptr).astype(float), []
    is_rated = np.ptp(values.data) > 0
    for block in _blocks(marks @ np.diff(by_item[0].indptr)):
        shared = (marks[block] @ by_item[0]).tocoo()
        count = both = shared.data
        if is_rated:
            x, xx = ((matrix[block] @ by_item[0]).data for matrix in (values, squares))
            y, yy = ((marks[block] @ matrix).data for matrix in by_item[1:])
            both = (values[block] @ by_item[1]).data
        else:
            x, y = xx, yy = sizes[block][shared.row], sizes[shared.col]
            count = np.full_like(both, ratings.shape[1])
        spread = (count * xx - x**2).clip(0) * (count * yy - y**2).clip(0)
        pearson = (count * both - x * y) / np.sqrt(np.where(spread > _NO_SPREAD, spread, np.inf))
        shrunk = pearson.clip(max=1) * shared.data / (shared.data + shrinkage)
        similarity = csr_array((shrunk, shared.coords), shared.shape)
        parts.append(_nearest(similarity + friend_weight * friends[block], block.start, k))
    users, others, similarities = (np.concatenate(part) for part in zip(*parts, strict=True))
    return users, others, similarities


def _candidates(marks: csr_array) -> NDArray[np.bool_]:
    """Who may be a neighbour: everyone, unless bestsellers would pair nearly all with all."""
    users, pairs = marks.shape[0], np.square(marks.sum(axis=0)).sum()
    share = max(_PAIRS_OF_ANY_DATA, _PAIRS_A_USER * users) / pairs
    return np.asarray(np.random.default_rng(0).random(users) < share)


def _blocks(pairs: NDArray[np.float64]) -> Iterator[slice]:
    """Of users who between them share items with about `_PAIRS_A_BLOCK` others."""
    starts = np.unique(pairs.cumsum() // _PAIRS_A_BLOCK, return_index=True)[1].tolist()
    return map(slice, starts, [*starts[1:], len(pairs)])


def _nearest(similarity: csr_array, first_user: int, k: int) -> Edges:
    entries = similarity.tocoo()
    users = entries.row.astype(np.int64) + first_user
    kept = (entries.data > 0) & (entries.col != users)
    users, others, values = users[kept], entries.col[kept].astype(np.int64), entries.data[kept]
    order = np.lexsort((others, -values, users))
    order = order[np.arange(len(order)) - np.searchsorted(users[order], users[order]) < k]
    return users[order], others[order], values[order]
