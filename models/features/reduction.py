"""The narrow form of a modality that models read, so that no step pays for 4,096 columns."""

from collections.abc import Callable

import torch
from torch.nn.functional import normalize

from . import Vectors

_SPARE_COMPONENTS, _POWER_ITERATIONS = 16, 3
_NO_SPREAD = 1e-5
_BLOCK = 4096


def reduction(vectors: Vectors, width: int) -> Callable[[Vectors], Vectors]:
    """To centred unit rows on at most `width` principal components of these non-zero vectors."""
    rows = normalize(torch.from_numpy(vectors))
    mean, components = rows.mean(0), None
    if rows.shape[1] > width:
        torch.manual_seed(0)
        rank = min(width + _SPARE_COMPONENTS, *rows.shape)
        components = torch.svd_lowrank(rows.sub_(mean), rank, _POWER_ITERATIONS)[2][:, :width]

    def reduce(vectors: Vectors) -> Vectors:
        blocks = (normalize(some).sub_(mean) for some in torch.from_numpy(vectors).split(_BLOCK))
        rows = torch.cat([some if components is None else some @ components for some in blocks])
        # Content that every item shares says nothing; scaling it up would only magnify rounding.
        rows[rows.norm(dim=1) < _NO_SPREAD] = 0
        return normalize(rows).numpy()

    return reduce
