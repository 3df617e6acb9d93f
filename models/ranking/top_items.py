"""The top of every row of a score matrix that is only ever held a block at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import torch
from torch import Tensor

from winnowrec.models.device import fast_dtype
from winnowrec.models.sparse import SparseMatrix

from .bounds import Hide, bounded_if_quicker, scores_at

# A CPU block stays near the size of the last-level cache; a GPU wants few, large ones.
_BLOCK_SCORES = {"cpu": 1 << 22, "cuda": 1 << 27}
_LEAST_BLOCK_ROWS = 256
# Bounds take many small steps for each block, so larger blocks pay.
_BOUNDED_ROWS, _BOUNDED_SCORES = 1024, 1 << 26
_GROUP = 16
_LEAST_SPARE = 20
MANY_ROWS = 4096
"""From this many, an index pays for its making."""

_TopOf = Callable[[Tensor, int, Hide], tuple[Tensor, Tensor]]
"""Some rows' top k scores, and their columns."""


def block_rows(width: int, device: torch.device) -> int:
    return max(_LEAST_BLOCK_ROWS, _BLOCK_SCORES[device.type] // width)


@dataclass(frozen=True)
class DotProducts[Asked]:
    """Scores that are wide dot products plus a bias, which `top_k` has a quicker way to rank."""

    queries: Callable[[Asked], Tensor]
    items: Tensor
    bias: Tensor
    may_round: bool = True
    """Whether scores differ enough for a shortlist to be drawn in `fast_dtype`."""

    def __call__(self, asked: Asked) -> Tensor:
        return self.of_queries(self.queries(asked))

    def of_queries(self, queries: Tensor) -> Tensor:
        return torch.addmm(self.bias, queries, self.items.T)

    def at(self, queries: Tensor, cells: SparseMatrix) -> SparseMatrix:
        """The scores of these cells alone."""
        return scores_at(cells, queries, self.items, self.bias)

    @cached_property
    def _rough(self) -> tuple[Tensor, Tensor]:
        dtype = fast_dtype(self.items.device)
        return self.items.to(dtype), (self.bias - self.bias.quantile(0.9)).to(dtype)

    def largest(self, asked: Asked, k: int, hide: Hide) -> tuple[Tensor, Tensor]:
        """Shortlist twice as many in `fast_dtype`, and order those in full precision."""
        queries, (items, bias) = self.queries(asked), self._rough
        rough = hide(torch.addmm(bias, queries.to(items.dtype), items.T))
        rough, shortlist = largest(rough, min(k + max(k, _LEAST_SPARE), len(items)))
        dots = [torch.linalg.vecdot(self.items.index_select(0, c), queries) for c in shortlist.T]
        exact = torch.stack(dots, 1) + self.bias[shortlist]
        values, places = exact.masked_fill_(rough == -torch.inf, -torch.inf).topk(k)
        return values, shortlist.gather(1, places)


@dataclass(frozen=True)
class Shortlists:
    entries: SparseMatrix
    """The scores of each row's best items, and of all in its history."""
    floors: Tensor
    """No other item of the row scores above this."""


@dataclass(frozen=True)
class Shortlisting[Asked]:
    """Scores whose top can be had without the rest, once many rows are to be ranked."""

    every: Callable[[Asked], Tensor]
    for_many: Callable[[], Callable[[Asked], Shortlists] | None]
    """Takes seconds at first, and gives None where that would not pay."""

    def __call__(self, asked: Asked) -> Tensor:
        return self.every(asked)

    def shortlists(self, rows: int) -> Callable[[Asked], Shortlists] | None:
        return self.for_many() if rows >= MANY_ROWS else None

    def of[Other](self, asking: Callable[[Other], Asked]) -> "Shortlisting[Other]":
        def for_many() -> Callable[[Other], Shortlists] | None:
            shortlists = self.for_many()
            return (lambda other: shortlists(asking(other))) if shortlists else None

        return Shortlisting(lambda other: self.every(asking(other)), for_many)


@torch.no_grad()
def top_k(
    score: Callable[[Tensor], Tensor],
    rows: Tensor,
    k: int,
    masked: SparseMatrix,
    allowed: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """The k best columns of each row and their scores; column -1 where fewer are left.

    `score` maps a block of `rows` to scores that may be overwritten. The row's entries in
    `masked` are left out, as is every column that the mask `allowed` does not mark.
    """
    if isinstance(score, Shortlisting) and (shortlists := score.shortlists(len(rows))):
        blocks = [
            _top_of_shortlists(shortlists(block), score.every, block, k, masked, allowed)
            for block in rows.tensor_split(max(1, len(rows) // (2 * MANY_ROWS)))
        ]
        items, scores = map(torch.cat, zip(*blocks, strict=True))
        return items, scores
    found = min(k, masked.width)
    barred = rows[:0] if allowed is None else (~allowed).nonzero().flatten()
    columns = rows.new_full((len(rows), k), -1)
    values = torch.full((len(rows), k), -torch.inf, device=rows.device)
    step, top_of = _quickest(score, rows, found, masked.width)
    for start in range(0, len(rows), step):
        block = slice(start, start + step)
        hide = partial(_hide, masked.take(rows[block]), barred)
        values[block, :found], columns[block, :found] = top_of(rows[block], found, hide)
    return columns.masked_fill_(values == -torch.inf, -1), values


def _top_of_shortlists(
    found: Shortlists,
    every: Callable[[Tensor], Tensor],
    rows: Tensor,
    k: int,
    masked: SparseMatrix,
    allowed: Tensor | None,
) -> tuple[Tensor, Tensor]:
    """As `top_k`. A row whose shortlist has too few open items is ranked from `every` score."""
    entries = found.entries
    is_open = ~masked.take(rows).has(entries.rows, entries.columns)
    is_open &= ~(entries.values < found.floors[entries.rows])  # NaN stays, to show a divergence
    entries = entries.keep(is_open if allowed is None else is_open & allowed[entries.columns])
    columns, scores = entries.padded(k)
    values, places = scores.topk(k)
    columns = columns.gather(1, places).masked_fill_(values == -torch.inf, -1)
    if (is_short := entries.lengths < k).any():
        columns[is_short], values[is_short] = top_k(every, rows[is_short], k, masked, allowed)
    return columns, values


def _quickest(
    score: Callable[[Tensor], Tensor], rows: Tensor, k: int, width: int
) -> tuple[int, _TopOf]:
    """With how many rows it should be given at once."""
    step = block_rows(width, rows.device)
    if isinstance(score, DotProducts) and len(rows) > 1:
        if score.may_round and fast_dtype(rows.device) != torch.float32:
            return step, score.largest
        if bounded := bounded_if_quicker(score.queries, rows, score.items, score.bias, k):
            step = max(step, min(_BOUNDED_ROWS, _BOUNDED_SCORES // width))
            return step, lambda rows, k, hide: bounded.largest(score.queries(rows), k, hide)
    return step, lambda rows, k, hide: largest(hide(score(rows)), k)


def _hide(entries: SparseMatrix, columns: Tensor, scores: Tensor) -> Tensor:
    scores[entries.rows, entries.columns] = -torch.inf
    return scores.index_fill_(1, columns, -torch.inf)


def largest(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """`topk`, exactly, but most of the work is a vectorised maximum.

    The k largest scores lie in the k groups with the largest maxima, or in the ungrouped tail.
    """
    rows, width = scores.shape
    groups = width // _GROUP
    if groups < 2 * k:
        return scores.topk(k)
    grouped = scores[:, : groups * _GROUP].unflatten(1, (_GROUP, groups))
    best_groups = grouped.amax(1).float().topk(k, sorted=False).indices
    members = best_groups.unsqueeze(2) + groups * torch.arange(_GROUP, device=scores.device)
    tail = torch.arange(groups * _GROUP, width, device=scores.device).expand(rows, -1)
    candidates = torch.cat([members.flatten(1), tail], dim=1)
    values, places = scores.gather(1, candidates).float().topk(k)
    return values, candidates.gather(1, places)
