"""The same list for everyone: items by their sales, of which the latest count most."""

import math
from functools import cached_property
from typing import TypeVar

import torch
from pydantic import PositiveFloat
from torch import Tensor

from winnowrec.models.recommenders.base import HistoryScorer
from winnowrec.models.settings import Settings

from .choosing import Choosing, Options
from .orders import Orders, half_lives


class BestsellersConfig(Settings):
    sales_half_life_days: PositiveFloat | None = None
    """A sale this old counts half; by default the best on validation."""


BestsellersConfigT = TypeVar("BestsellersConfigT", bound=BestsellersConfig)


class RecentBestsellers(Choosing[BestsellersConfigT]):
    config_type = BestsellersConfig

    def options(self) -> Options:
        return {"sales_half_life_days": half_lives(self.data, (14, 1, 4, 60, 365, math.inf))}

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
