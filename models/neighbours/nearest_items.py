"""Each item's nearest other items by cosine: exactly, or through an index in a huge catalogue.

Only a positive cosine makes an edge, so a zero row has none and is nobody's neighbour.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import normalize

from winnowrec.models.ranking.top_items import largest
from winnowrec.models.sparse import SparseMatrix

_STRIP_SCORES = {"cpu": 1 << 25, "cuda": 1 << 28}
_MOST_STRIP_ROWS = 512
_SAMPLE, _WANTED_RECALL, _FIRST_PROBES = 1000, 0.97, 8
_TIE = 1e-5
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


def approximate_neighbours(vectors: Tensor, k: int) -> tuple[SparseMatrix, float]:
    """With faiss, on the CPU. Also the share of the exact edges found, on a sample.

    More of the index is searched until one sample is served well; another gives the share.
    """
    import faiss

    unit, random = normalize(vectors, dim=1), torch.Generator().manual_seed(0)
    lists = math.isqrt(len(unit))
    index = faiss.index_factory(unit.shape[1], f"IVF{lists},Flat", faiss.METRIC_INNER_PRODUCT)
    index.train(unit.numpy())
    index.add(unit.numpy())

    def search(rows: Tensor, probes: int) -> tuple[Tensor, Tensor]:
        faiss.extract_index_ivf(index).nprobe = probes
        cosines, columns = map(torch.from_numpy, index.search(unit[rows].numpy(), k + 1))
        cosines, kept = cosines.masked_fill_(columns == rows.unsqueeze(1), 0).topk(k)
        return cosines, columns.gather(1, kept)

    tuning, checking = torch.randperm(len(unit), generator=random)[: 2 * _SAMPLE].chunk(2)
    probes, exact = _FIRST_PROBES, search(tuning, lists)[0]
    while probes < lists and _recall(search(tuning, probes)[0], exact) < _WANTED_RECALL:
        probes = math.ceil(1.5 * probes)
    cosines, columns = search(torch.arange(len(unit)), probes)
    return _graph(cosines, columns), _recall(cosines[checking], search(checking, lists)[0])


def _recall(found: Tensor, exact: Tensor) -> float:
    """By cosine, since of several items that are equally near any will do."""
    hits = (found > 0) & (found >= exact[:, -1:] - _TIE)
    return (hits.sum() / (exact > 0).sum()).nan_to_num(1).item()


def _graph(cosines: Tensor, columns: Tensor) -> SparseMatrix:
    edges, shape = cosines > 0, (len(cosines), len(cosines))
    return SparseMatrix.from_entries(edges.nonzero()[:, 0], columns[edges], shape, cosines[edges])
