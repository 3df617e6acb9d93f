"""What else belongs in an order."""

import math

import torch
from scipy.sparse import csr_array
from torch import Tensor

from winnowrec.models.data import TrainingData
from winnowrec.models.recommenders.base import BasketScorer
from winnowrec.models.sparse import SparseMatrix

from .signals.meetings import Meetings, co_orders

_FALLBACK_WEIGHT = 1e-4


def completion(data: TrainingData, fallback: BasketScorer) -> BasketScorer:
    """`fallback` decides among items that no order has joined to the basket, such as new ones."""
    partners = Meetings(data.counted("orders", lambda: co_orders(data.events))).first_table()

    def score(baskets: SparseMatrix) -> Tensor:
        parts = (
            each.numpy(force=True) for each in (baskets.values, baskets.columns, baskets.offsets)
        )
        ties = (csr_array(tuple(parts), (len(baskets), baskets.width)) @ partners).tocoo()
        scores = fallback(baskets).log_softmax(1).add_(math.log(_FALLBACK_WEIGHT))
        cells = tuple(torch.from_numpy(side).to(baskets.columns) for side in ties.coords)
        scores[cells] = torch.logaddexp(torch.from_numpy(ties.data).to(scores).log(), scores[cells])
        return scores

    return score
