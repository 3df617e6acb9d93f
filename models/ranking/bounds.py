"""The exact top of wide dot products, without computing most of them.

In a basis that puts most of a product into its first columns, the other columns add at most the
product of two lengths. That bound costs a narrow matrix product, and few items reach the top by it.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import pad

from winnowrec.models.edges import Edges
from winnowrec.models.sparse import SparseMatrix

Hide = Callable[[Tensor], Tensor]
"""Sets the masked places of a block of scores to minus infinity."""

_GROUP = 16
_KEPT_SHARES = (1 / 2, 5 / 12, 1 / 3, 1 / 4, 1 / 6)
# Under these, setting a bound up costs more than it saves.
_LEAST_ROWS, _LEAST_ITEMS, _LEAST_WIDTH = 16_384, 8192, 192
_BASIS_ROWS, _PROBED_QUERIES = 8192, 256
# Beside 1 for a score in a whole matrix product: a score alone, and the most that is worth it.
_LONE_COST, _MOST_COST = 20, 0.75
_CLEARLY_LESS = 0.9
_RIDGE, _ROUNDING = 1e-4, 1e-5


class Bounded:
    def __init__(self, items: Tensor, bias: Tensor, basis: Tensor, narrow_items: Tensor) -> None:
        self._items, self._bias, self._basis = items, bias, basis
        self._kept, self._longest = narrow_items.shape[1] - 2, narrow_items.norm(dim=1).max()
        # Filled up to whole groups with items that nobody can reach.
        self._narrow_items = pad(narrow_items, (0, 0, 0, -len(items) % _GROUP))
        self._narrow_items[len(items) :, -1] = -torch.inf
        # One for all blocks, since faulting in fresh memory would take a third of the time.
        self._space = items.new_empty(0)

    def largest(self, queries: Tensor, k: int, hide: Hide) -> tuple[Tensor, Tensor]:
        owners, columns, bars = self._hopeful(queries, k, hide)
        found = self._scored(queries, owners, columns)
        found = found.keep(_reaches(found.values, bars[found.rows]))
        columns, values = found.padded(k)
        values, places = values.topk(k)
        return values, columns.gather(1, places)

    def cost(self, queries: Tensor, k: int) -> float:
        """As a share of that of computing every score."""
        owners, _, _ = self._hopeful(queries, k, lambda scores: scores)
        count, width = self._items.shape
        return self._kept / width + _LONE_COST * len(owners) / (len(queries) * count)

    def _hopeful(self, queries: Tensor, k: int, hide: Hide) -> tuple[Tensor, Tensor, Tensor]:
        """The pairs that may be in the top, and for each query a score that its top reaches."""
        rows, last = len(queries), len(self._items) - 1
        narrow = _narrow(queries @ self._basis, self._kept, queries.new_ones(rows))
        space = self._space.resize_(rows, len(self._narrow_items))
        bounds = hide(torch.mm(narrow, self._narrow_items.T, out=space)).view(rows, _GROUP, -1)
        maxima, members = bounds.amax(1), torch.arange(_GROUP) * bounds.shape[2]

        # The k-th best score of any few items will do as a bar; those of high bounds set it high.
        highest, groups = (part.flatten() for part in maxima.topk(2 * k, sorted=False))
        owners = torch.arange(rows).repeat_interleave(2 * k)
        columns = groups + members[bounds[owners, :, groups].argmax(1)]
        tried = self._scored(queries, owners, columns.clamp_(max=last)).values
        bars = tried.masked_fill_(highest == -torch.inf, -torch.inf).view(rows, -1).topk(k).values
        bars = bars[:, -1] - _ROUNDING * narrow.norm(dim=1) * self._longest
        bars.clamp_(min=torch.finfo(bars.dtype).min)

        owners, groups = _reaches(maxima, bars.unsqueeze(1)).nonzero().T
        pairs, places = _reaches(bounds[owners, :, groups], bars[owners, None]).nonzero().T
        return owners[pairs], (groups[pairs] + members[places]).clamp_(max=last), bars

    def _scored(self, queries: Tensor, owners: Tensor, columns: Tensor) -> SparseMatrix:
        cells = SparseMatrix.from_entries(owners, columns, (len(queries), len(self._items)))
        return scores_at(cells, queries, self._items, self._bias)


def scores_at(cells: SparseMatrix, queries: Tensor, items: Tensor, bias: Tensor) -> SparseMatrix:
    if not len(cells.columns):
        return cells
    return cells.with_values(Edges(cells).dots(queries, items) + bias[cells.columns])


def bounded_if_quicker(
    queries: Callable[[Tensor], Tensor], rows: Tensor, items: Tensor, bias: Tensor, k: int
) -> Bounded | None:
    """For ranking these rows. A sample of them decides the speed, never the result."""
    is_large = len(rows) >= _LEAST_ROWS and len(items) >= max(_LEAST_ITEMS, 8 * _GROUP * k)
    if not is_large or items.shape[1] < _LEAST_WIDTH or items.device.type != "cpu":
        return None
    sample, some = queries(_spaced(rows, _BASIS_ROWS)), _spaced(items, _BASIS_ROWS)
    is_finite = (sample.norm() + items.norm() + bias.norm()).isfinite()
    if not (is_finite and sample.any() and some.any()):
        return None
    query_basis, item_basis = _bases(sample, some)
    turned, probes = items @ item_basis, _spaced(sample, _PROBED_QUERIES)
    best, least = None, math.inf
    for share in _KEPT_SHARES:
        narrow_items = _narrow(turned, int(share * items.shape[1]), bias)
        tried = Bounded(items, bias, query_basis, narrow_items)
        # A narrower one must be clearly quicker: probes miss the few queries that it serves badly.
        if (cost := tried.cost(probes, k)) > _CLEARLY_LESS * least:
            break
        best, least = tried, cost
    return best if least < _MOST_COST else None


def _bases(queries: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
    """A and B with A Bᵀ = 1, in which both sides have the same falling spread along the columns."""
    roots = []
    for side in (queries, items):
        moments = (side.T @ side).double() / len(side)
        moments.diagonal().add_(_RIDGE * moments.diagonal().mean())
        roots.append(torch.linalg.cholesky(moments))
    left, spreads, right = torch.linalg.svd(roots[0].T @ roots[1])
    return (roots[1] @ right.T / spreads.sqrt()).float(), (roots[0] @ left / spreads.sqrt()).float()


def _spaced(rows: Tensor, most: int) -> Tensor:
    return rows[:: math.ceil(len(rows) / most)]


def _narrow(turned: Tensor, kept: int, last: Tensor) -> Tensor:
    """The kept columns, the length of the rest, and the bias or the 1 that multiplies it."""
    return torch.column_stack([turned[:, :kept], turned[:, kept:].norm(dim=1), last])


def _reaches(scores: Tensor, bars: Tensor) -> Tensor:
    """True of NaN too, so that a model's divergence shows."""
    return ~(scores < bars)
