"""Nearly the top of many queries' dot products with a large catalogue, for a part of the work.

Items that queries score alike share a page. A query reads only the pages that promise it most, and
each page is multiplied once with all the queries that read it.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import normalize

from .top_items import largest

SAMPLE = 1024
"""How many queries an index is fitted to."""
_PAGE, _ITEMS_A_REGION, _ITEMS_A_CLUSTER = 64, 256, 40
_ROUNDS, _LEAST_CLUSTER = 6, 10
_WANTED_RECALL, _MOST_SHARE, _TIE = 0.97, 1 / 3, 1e-5
_BLOCK_SCORES, _BLOCK_ROWS = 1 << 24, 64
# Beside 1 for an item's direction, in the distance that clusters are made by.
_POPULARITY_WEIGHT = 0.5


@dataclass(frozen=True)
class ItemIndex:
    items: Tensor
    """Pages × places. An empty place has a bias of minus infinity."""
    vectors: Tensor
    biases: Tensor
    centres: Tensor
    promises: Tensor
    """Each page's mean bias, and more for one whose items differ."""
    pages_read: int = 1
    recall: float = 1.0
    """The share of the exact top that it finds, on queries that did not set `pages_read`."""

    @classmethod
    def fitted(cls, items: Tensor, bias: Tensor, queries: Tensor, k: int) -> Self | None:
        """For the top k of queries like these. None where it would save little."""
        if not (queries.any() and (items.norm() + bias.norm() + queries.norm()).isfinite()):
            return None
        index = cls._built(items, bias, queries)
        tuning, checking = (queries[side::2] for side in (0, 1))

        def bars(some: Tensor) -> Tensor:
            blocks = some.split(_BLOCK_ROWS)
            return torch.cat([largest(torch.addmm(bias, b, items.T), k)[0][:, -1:] for b in blocks])

        pages, bar = math.ceil(4 * k / _PAGE) + 4, bars(tuning)
        while pages * _PAGE <= _MOST_SHARE * len(items):
            index = replace(index, pages_read=pages)
            if index._recall(tuning, k, bar) >= _WANTED_RECALL:
                return replace(index, recall=index._recall(checking, k, bars(checking)))
            pages = math.ceil(1.25 * pages)
        return None

    def largest(self, queries: Tensor, k: int) -> tuple[Tensor, Tensor]:
        """Each query's scores, best first, and their items. Minus infinity pads a short row."""
        blocks = queries.split(max(1, _BLOCK_SCORES // (self.pages_read * _PAGE)))
        scores, items = zip(*(self._of_block(block, k) for block in blocks), strict=True)
        return torch.cat(scores), torch.cat(items)

    def _of_block(self, queries: Tensor, k: int) -> tuple[Tensor, Tensor]:
        count = self.pages_read
        hopes = (torch.addmm(self.promises, b, self.centres.T) for b in queries.split(SAMPLE))
        pages = torch.cat([largest(block, count)[1] for block in hopes])
        readings = pages.flatten().argsort(stable=True)
        sizes = pages.flatten().bincount(minlength=len(self.items)).tolist()
        scores = queries.new_empty(len(readings), _PAGE)
        for page, theirs in enumerate(readings.split(sizes)):
            if len(theirs):
                readers = queries.index_select(0, theirs // count)
                found = torch.addmm(self.biases[page], readers, self.vectors[page].T)
                scores.index_copy_(0, theirs, found)
        values, places = largest(scores.view(len(queries), -1), min(k, count * _PAGE))
        return values, self.items[pages.gather(1, places // _PAGE), places % _PAGE]

    def _recall(self, queries: Tensor, k: int, bars: Tensor) -> float:
        """By score, since of several items that are equally good any will do."""
        return (self.largest(queries, k)[0] >= bars - _TIE).float().mean().item()

    @classmethod
    def _built(cls, items: Tensor, bias: Tensor, queries: Tensor) -> Self:
        usual = torch.addmv(bias, items, queries.mean(0))
        popularity = (_POPULARITY_WEIGHT * usual / usual.std()).nan_to_num(0, 0, 0)
        clusters = _clusters(torch.column_stack([normalize(items - items.mean(0)), popularity]))
        order = usual.argsort(descending=True, stable=True)
        order = order[clusters[order].argsort(stable=True)]
        members = order.split(clusters.bincount().tolist())
        pages = [page for some in members if len(some) for page in some.split(_PAGE)]
        filled = torch.arange(_PAGE) < torch.tensor(list(map(len, pages))).unsqueeze(1)
        listed = torch.zeros_like(filled, dtype=torch.long).masked_scatter_(filled, order)

        def means(values: Tensor) -> Tensor:
            return torch.stack([values[page].mean(0) for page in pages])

        scores = torch.addmm(bias.unsqueeze(1), items, queries[:_BLOCK_ROWS].T)
        spreads = (means(scores.square()) - means(scores).square()).mean(1).clamp(min=0).sqrt()
        promises = means(bias) + 2 * spreads
        biases = bias[listed].masked_fill_(~filled, -torch.inf)
        return cls(listed, items[listed], biases, means(items), promises)


def _clusters(points: Tensor) -> Tensor:
    """Each point's. Their centres are found within regions, which takes far fewer distances."""
    regions = _nearest(points, _centres(points, _ITEMS_A_REGION))
    members = regions.argsort(stable=True).split(regions.bincount().tolist())
    centres = [_centres(points[some], _ITEMS_A_CLUSTER) for some in members if len(some)]
    return _nearest(points, torch.cat(centres))


def _centres(points: Tensor, size: int) -> Tensor:
    """Of clusters of about this size, by k-means on a sample."""
    count = math.ceil(len(points) / size)
    drawn = torch.randperm(len(points), generator=torch.Generator().manual_seed(0))
    sample = points[drawn[: count * _ITEMS_A_CLUSTER]]
    centres = sample[:count]
    for _ in range(_ROUNDS):
        owners = _nearest(sample, centres)
        sizes = owners.bincount(minlength=count).unsqueeze(1)
        sums = torch.zeros_like(centres).index_add_(0, owners, sample)
        centres = torch.where(sizes > 0, sums / sizes, centres)
    return centres[sizes.flatten() >= min(_LEAST_CLUSTER, int(sizes.max()))]


def _nearest(points: Tensor, centres: Tensor) -> Tensor:
    halves, blocks = -centres.square().sum(1) / 2, points.split(SAMPLE)
    return torch.cat([torch.addmm(halves, block, centres.T).argmax(1) for block in blocks])
