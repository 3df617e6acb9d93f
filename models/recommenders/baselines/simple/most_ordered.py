"""A user's own items by how often they were ordered, and then the recent best-sellers."""

import math

import numpy as np
import torch
from pydantic import PositiveFloat
from torch import Tensor

from winnowrec.models.histories import Histories
from winnowrec.models.recommenders.base import HistoryScorer

from .choosing import Options
from .orders import Orders, half_lives
from .recent_bestsellers import BestsellersConfig, RecentBestsellers

_LEAST_COUNT = 1e-12
_TIE_BREAK = 0.01


class MostOrderedConfig(BestsellersConfig):
    half_life_days: PositiveFloat | None = None
    """A user's own order that is this old counts half; by default the best on validation."""


class MostOrdered(RecentBestsellers[MostOrderedConfig]):
    config_type = MostOrderedConfig

    def options(self) -> Options:
        # Where a user's own items are masked, validation cannot tell their orders apart.
        days = (math.inf, 180, 60, 20, 7, 1) if self.data.counts_repeats else [math.inf]
        return {"half_life_days": half_lives(self.data, days), **super().options()}

    def history_scorer(self) -> HistoryScorer:
        sales, half_life = self.sales(), self.chosen("half_life_days")

        def score(histories: Histories) -> Tensor:
            own = Orders.of(histories.events, self.data.target_strength).faded(half_life).tocoo()
            # On a log scale, so that float32 keeps old orders apart and above every other item.
            counts = 2 + np.log1p(own.data / _LEAST_COUNT)
            users, items, counts = (
                torch.as_tensor(each, device=sales.device) for each in (*own.coords, counts)
            )
            scores = sales.repeat(len(histories), 1)
            return scores.index_put_((users, items), counts + _TIE_BREAK * sales[items])

        return score
