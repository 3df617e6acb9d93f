"""The neighbours of items of which many have the very same vector, as categories give them."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from winnowrec.models.sparse import SparseMatrix

_LEAST_ITEMS, _MOST_DISTINCT_SHARE = 20_000, 0.5
_BLOCK_ROWS = 4096


@dataclass(frozen=True)
class Twins:
    groups: Tensor
    """Each item's."""
    members: SparseMatrix
    """Groups × items."""

    @classmethod
    def among(cls, vectors: Tensor) -> Self | None:
        """Of non-zero rows on the CPU. None unless most are twins, in a large catalogue."""
        if len(vectors) < _LEAST_ITEMS:
            return None
        # Whole numbers add up exactly, so equal rows have equal sums.
        random = torch.Generator().manual_seed(0)
        factors = torch.randint(1 << 62, vectors.shape[1:], generator=random)
        bits = (block.contiguous().view(torch.int32) for block in vectors.split(_BLOCK_ROWS))
        # The shift fills the low bits, which are all 0 in a round number.
        sums = torch.cat([((each ^ (each >> 16)) * factors).sum(1) for each in bits])
        distinct, groups = sums.unique(return_inverse=True)
        if len(distinct) > _MOST_DISTINCT_SHARE * len(vectors):
            return None
        every = torch.arange(len(vectors))
        return cls(groups, SparseMatrix.from_entries(groups, every, (len(distinct), len(every))))

    @property
    def firsts(self) -> Tensor:
        """An item of each group."""
        return self.members.columns[self.members.offsets[:-1]]

    def neighbours(self, of_groups: SparseMatrix, k: int) -> SparseMatrix:
        """From the graph of the `firsts`: an item's next twins, and then other groups' items."""
        members, count = self.members, len(self.groups)
        steps = torch.arange(1, k + 1)
        of_groups = SparseMatrix(
            of_groups.offsets.cpu(), of_groups.columns.cpu(), of_groups.values.cpu(), len(members)
        )
        sizes = members.lengths[members.rows].unsqueeze(1)
        entries, ahead = (steps < sizes).nonzero().T
        places = (members.places[entries] + steps[ahead]) % sizes[entries, 0]
        twins = members.columns[members.offsets[members.rows[entries]] + places]
        own = SparseMatrix.from_entries(members.columns[entries], twins, (count, count))

        near = _first(members, k).take(of_groups.columns)
        near = near.with_values(of_groups.values[near.rows])
        others = _first(replace(near, offsets=near.offsets[of_groups.offsets]), k)
        return _first(own + others.take(self.groups), k)


def _first(rows: SparseMatrix, count: int) -> SparseMatrix:
    return rows.keep(rows.places < count)
