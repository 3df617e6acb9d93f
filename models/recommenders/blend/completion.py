"""What else belongs in an order."""

import math

import torch
from scipy.sparse import csr_array
from torch import Tensor

from winnowrec.models.events import Events
from winnowrec.models.recommenders.base import BasketScorer
from winnowrec.models.sparse import SparseMatrix

from .signals.meetings import SHARPNESS, ordered_together

_FALLBACK_WEIGHT = 1e-4


def completion(events: Events, fallback: BasketScorer) -> BasketScorer:
    """`fallback` decides among items that no order has joined to the basket, such as new ones."""
    partners = ordered_together(events).power(SHARPNESS)

    def score(baskets: SparseMatrix) -> Tensor:
        parts = (
            each.numpy(force=True) for each in (baskets.values, baskets.columns, baskets.offsets)
        )
        ties = (csr_array(tuple(parts), (len(baskets), baskets.width)) @ partners).toarray()
        others = fallback(baskets).log_softmax(1)
        return torch.logaddexp(
            torch.from_numpy(ties).to(others).log(), others + math.log(_FALLBACK_WEIGHT)
        )

    return score
