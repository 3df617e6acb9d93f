"""The narrow form of a modality that models read, so that no step pays for 4,096 columns."""

import numpy as np
import torch
from torch.nn.functional import normalize

from . import Vectors

_SPARE_COMPONENTS, _POWER_ITERATIONS = 16, 3
_NO_SPREAD = 1e-5


def reduced(vectors: Vectors, width: int) -> Vectors:
    """Centred unit rows on at most `width` principal components. Zero rows stay zero."""
    present = vectors.any(axis=1)
    rows = normalize(torch.from_numpy(vectors[present]))
    rows -= rows.mean(0)
    if rows.shape[1] > width:
        torch.manual_seed(0)
        rank = min(width + _SPARE_COMPONENTS, *rows.shape)
        components = torch.svd_lowrank(rows, rank, _POWER_ITERATIONS)[2]
        rows = rows @ components[:, :width]
    # Content that every item shares says nothing; scaling it up would only magnify rounding.
    rows[rows.norm(dim=1) < _NO_SPREAD] = 0
    result = np.zeros((len(vectors), rows.shape[1]), np.float32)
    result[present] = normalize(rows).numpy()
    return result
