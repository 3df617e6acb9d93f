"""Sparse items × items tables of how often two items meet, with only each row's strongest."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, vstack

from winnowrec.models.device import side_by_side
from winnowrec.models.events import Floats, Integers

_BLOCK_PRODUCTS = 1 << 22


def pair_counts(
    left: csr_array, right: csr_array, count: int, weights: Floats | None = None
) -> csr_array:
    """`left.T @ right` with no diagonal, each column times its weight, and `count` entries a row.

    A block of rows is pruned before the next is made, so memory stays in step with the items.
    """
    by_item = csr_array(left.T)
    if weights is not None:
        right = with_values(right, right.data * weights[right.indices])
    products = with_values(by_item, np.ones(by_item.nnz)) @ np.diff(right.indptr)
    blocks = np.minimum(products, right.shape[1]).cumsum() // _BLOCK_PRODUCTS
    edges = [0, *(np.flatnonzero(np.diff(blocks)) + 1), len(blocks)]

    def pruned(rows: tuple[int, int]) -> csr_array:
        part = by_item[slice(*rows)] @ right
        part.data[part.indices == np.arange(*rows).repeat(np.diff(part.indptr))] = 0
        return strongest(part, count)

    return csr_array(vstack(side_by_side(pruned, list(pairwise(edges))), format="csr"))


def strongest(matrix: csr_array, count: int) -> csr_array:
    """Each row's `count` largest entries that are above zero."""
    starts = matrix.indptr
    places = strongest_places(matrix.data, starts, count)
    parts = matrix.data[places], matrix.indices[places], np.searchsorted(places, starts)
    return csr_array(parts, matrix.shape)


def strongest_places(values: Floats, starts: NDArray[np.integer], count: int) -> Integers:
    """Likewise, of rows that lie one after another in `values`."""
    kept = values > 0
    for row in np.flatnonzero(np.diff(starts) > count):
        start, stop = starts[row], starts[row + 1]
        kept[start:stop][np.argpartition(values[start:stop], -count)[:-count]] = False
    return np.flatnonzero(kept)


def with_values(matrix: csr_array, values: Floats) -> csr_array:
    return csr_array((values.astype(np.float32), matrix.indices, matrix.indptr), matrix.shape)
