"""The same list for everyone: items by their sales, of which the latest count most."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch
from pydantic import PositiveFloat
from scipy.sparse import csr_array
from torch import Tensor

from winnowrec.models.events import Events
from winnowrec.models.histories import Histories
from winnowrec.models.recommenders.base import BasketScorer, HistoryScorer
from winnowrec.models.recommenders.blend.completion import completion
from winnowrec.models.settings import Settings

from .choosing import Choosing, Options
from .orders import Orders, half_lives

_SALES_HALF_LIVES = (14, 1, 4, 60, 365, math.inf)
_LEAST_SCORE = 1e-12
_TIE_BREAK = 0.01
# Bounds what a search among other users holds at once.
_USERS_AT_ONCE = 512


class BestsellersConfig(Settings):
    sales_half_life_days: PositiveFloat | None = None
    """A sale this old counts half; by default the best on validation."""


class RecentBestsellers[ConfigT: BestsellersConfig](Choosing[ConfigT]):
    config_type = BestsellersConfig
    item_weights = ()

    def options(self) -> Options:
        return {"sales_half_life_days": half_lives(self.data, _SALES_HALF_LIVES)}

    def tie_breaks(self) -> Options:
        """For a model that has little use for best-sellers, and so tries only one half-life."""
        return {"sales_half_life_days": _SALES_HALF_LIVES[:1]}

    @cached_property
    def orders(self) -> Orders:
        return Orders.of(self.data.events, self.data.target_strength)

    def sales(self) -> Tensor:
        """From 0 to 1."""
        sales = self.orders.sales(self.chosen("sales_half_life_days"))
        return torch.as_tensor(sales, device=self.data.device)

    def history_scorer(self) -> HistoryScorer:
        sales = self.sales()
        return lambda histories: sales.repeat(len(histories), 1)

    def then_bestsellers(self, personal: Callable[[Events], csr_array]) -> HistoryScorer:
        """The items that `personal` scores come first. Sales break ties, and order the rest."""
        sales = self.sales()

        def score(histories: Histories) -> Tensor:
            scores, every = sales.repeat(len(histories), 1), np.arange(len(histories))
            for start in every[::_USERS_AT_ONCE]:
                found = personal(histories.events.take(every[start:][:_USERS_AT_ONCE])).tocoo()
                # On a log scale, so that float32 keeps small scores apart and above all others.
                scaled = 2 + np.log1p(found.data / _LEAST_SCORE, dtype=np.float32)
                users, items, logs = (
                    torch.as_tensor(each, device=sales.device) for each in (*found.coords, scaled)
                )
                scores[users + int(start), items] = logs + _TIE_BREAK * sales[items]
            return scores

        return score

    def completion_scorer(self) -> BasketScorer:
        """A simple rival that the model gate has chosen must still know what goes together."""
        return completion(self.data, self.basket_scorer())
