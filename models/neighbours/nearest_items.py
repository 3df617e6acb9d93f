"""Each item's nearest other items by cosine: exactly, or through an index in a huge catalogue.

Only a positive cosine makes an edge, so a zero row has none and is nobody's neighbour.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import normalize

from winnowrec.models.evaluation import evenly_spaced
from winnowrec.models.ranking.item_index import SAMPLE, ItemIndex
from winnowrec.models.ranking.top_items import largest
from winnowrec.models.sparse import SparseMatrix

_STRIP_SCORES = {"cpu": 1 << 25, "cuda": 1 << 28}
_MOST_STRIP_ROWS = 512
_SPARSE_SHARE = 1 / 50

Strips = Callable[[int, int], Tensor]
"""The cosines of the items from `start` to `end` with all from `start` on."""


def nearest_neighbours(vectors: Tensor, k: int) -> SparseMatrix:
    """Exact, nearest first. Cosines are symmetric, so each pair's is computed once."""
    count, device = len(vectors), vectors.device
    cosines = vectors.new_zeros(count, k)
    columns = torch.zeros_like(cosines, dtype=torch.long)

    def merge(rows: Tensor, scores: Tensor, first_column: int) -> None:
        values, places = largest(scores, min(k, scores.shape[1]))
        cosines[rows], kept = torch.cat([cosines[rows], values], dim=1).topk(k)
        columns[rows] = torch.cat([columns[rows], places + first_column], dim=1).gather(1, kept)

    size = max(64, min(_MOST_STRIP_ROWS, _STRIP_SCORES[device.type] // count))
    is_sparse = vectors.count_nonzero() < _SPARSE_SHARE * vectors.numel()
    strip_of = _sparse_strips(vectors) if is_sparse else _dense_strips(vectors, size)
    for start in range(0, count, size):
        end = min(start + size, count)
        strip = strip_of(start, end)
        strip.diagonal().zero_()
        merge(torch.arange(start, end, device=device), strip, start)
        # The same scores serve the later items, of which ever fewer find a better neighbour here.
        later = strip[:, end - start :]
        improved = (later.amax(0) > cosines[end:, -1]).nonzero().flatten()
        merge(improved + end, later.index_select(1, improved).T.contiguous(), start)
    return _graph(cosines, columns)


def _dense_strips(vectors: Tensor, most_rows: int) -> Strips:
    unit, space = normalize(vectors, dim=1), vectors.new_empty(most_rows * len(vectors))

    def strip(start: int, end: int) -> Tensor:
        scores = space[: (end - start) * (len(unit) - start)].view(end - start, -1)
        return torch.mm(unit[start:end], unit[start:].T, out=scores)

    return strip


def _sparse_strips(vectors: Tensor) -> Strips:
    """A pair of multi-hot rows costs a few products, however many categories there are."""
    rows, columns = vectors.nonzero(as_tuple=True)
    values = vectors[rows, columns] / vectors.norm(dim=1)[rows]
    unit = SparseMatrix.from_entries(rows, columns, (len(vectors), vectors.shape[1]), values)

    def strip(start: int, end: int) -> Tensor:
        later = unit.take(torch.arange(start, len(unit), device=vectors.device))
        return (later @ normalize(vectors[start:end], dim=1).T).T

    return strip


def approximate_neighbours(vectors: Tensor, k: int) -> tuple[SparseMatrix, float | None]:
    """On the CPU. Also the share of the exact edges found, or None where an index is no help."""
    unit, every = normalize(vectors, dim=1), torch.arange(len(vectors))
    sample = unit[evenly_spaced(every, SAMPLE)]
    if not (index := ItemIndex.fitted(unit, torch.zeros(len(unit)), sample, k + 1)):
        return nearest_neighbours(vectors, k), None
    cosines, columns = index.largest(unit, k + 1)
    cosines, kept = cosines.masked_fill_(columns == every.unsqueeze(1), 0).topk(k)
    return _graph(cosines, columns.gather(1, kept)), index.recall


def _graph(cosines: Tensor, columns: Tensor) -> SparseMatrix:
    edges, shape = cosines > 0, (len(cosines), len(cosines))
    return SparseMatrix.from_entries(edges.nonzero()[:, 0], columns[edges], shape, cosines[edges])
