"""The top of every row of a score matrix that is only ever held a block at a time."""

from collections.abc import Callable

import torch
from torch import Tensor

from .sparse import SparseMatrix

# A CPU block stays near the size of the last-level cache; a GPU wants few, large ones.
_BLOCK_SCORES = {"cpu": 1 << 22, "cuda": 1 << 27}
_LEAST_BLOCK_ROWS = 256
_GROUP = 16


def block_rows(width: int, device: torch.device) -> int:
    return max(_LEAST_BLOCK_ROWS, _BLOCK_SCORES[device.type] // width)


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
    found = min(k, masked.width)
    barred = None if allowed is None else (~allowed).nonzero().flatten()
    columns = rows.new_full((len(rows), k), -1)
    values = torch.full((len(rows), k), -torch.inf, device=rows.device)
    step = block_rows(masked.width, rows.device)
    for start in range(0, len(rows), step):
        block = slice(start, start + step)
        scores, hidden = score(rows[block]), masked.take(rows[block])
        scores[hidden.rows, hidden.columns] = -torch.inf
        if barred is not None:
            scores.index_fill_(1, barred, -torch.inf)
        values[block, :found], columns[block, :found] = largest(scores, found)
    return columns.masked_fill_(values == -torch.inf, -1), values


def largest(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """`topk`, exactly, but most of the work is a vectorised maximum.

    The k largest scores lie in the k groups with the largest maxima, or in the ungrouped tail.
    """
    rows, width = scores.shape
    groups = width // _GROUP
    if groups < 4 * k:
        return scores.topk(k)
    grouped = scores[:, : groups * _GROUP].unflatten(1, (_GROUP, groups))
    best_groups = grouped.amax(1).topk(k, sorted=False).indices
    members = best_groups.unsqueeze(2) + groups * torch.arange(_GROUP, device=scores.device)
    tail = torch.arange(groups * _GROUP, width, device=scores.device).expand(rows, -1)
    candidates = torch.cat([members.flatten(1), tail], dim=1)
    values, places = scores.gather(1, candidates).topk(k)
    return values, candidates.gather(1, places)
