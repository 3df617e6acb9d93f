"""Which items come close to an item in people's histories. Looked up on demand, never stored."""

import torch
from torch import Tensor

from winnowrec.models.sparse import SparseMatrix

_REACH = 20
_MOST_OCCURRENCES = 100
_SHRINKAGE = 5


class Companions:
    def __init__(self, seen: SparseMatrix) -> None:
        self.seen, device = seen, seen.columns.device
        entries = torch.arange(len(seen.columns), device=device)
        found = SparseMatrix.from_entries(seen.columns, entries, (seen.width, len(entries)))
        # An even sample of a popular item's rows stands for them all.
        strides = (found.lengths[found.rows] / _MOST_OCCURRENCES).ceil()
        self.scales = (seen.column_counts + _SHRINKAGE) ** -0.5
        weighed = found.with_values(strides * self.scales[found.rows])
        self.occurrences = weighed.keep(found.places % strides == 0)
        gaps = torch.arange(1, _REACH + 1, device=device)
        self.gaps = torch.cat([-gaps, gaps])

    def __call__(self, items: Tensor) -> Tensor:
        """These items × all: how often they come together, the nearer the more, as a cosine."""
        seen, found = self.seen, self.occurrences.take(items)
        entries = found.columns.unsqueeze(1)
        places = seen.places[entries] + self.gaps
        inside = (places >= 0) & (places < seen.lengths[seen.rows[entries]])
        others = seen.columns[entries + self.gaps * inside]
        weights = found.values.unsqueeze(1) * self.gaps.abs() ** -0.5 * inside
        sums = weights.new_zeros(len(items) * seen.width)
        cells = found.rows.unsqueeze(1) * seen.width + others
        sums.index_add_(0, cells.flatten(), weights.flatten())
        return sums.view(len(items), seen.width).mul_(self.scales)
