"""A user's own items by how often they were ordered, and then the recent best-sellers."""

import math

from pydantic import PositiveFloat

from winnowrec.models.recommenders.base import HistoryScorer

from .choosing import Options
from .orders import Orders, half_lives
from .recent_bestsellers import BestsellersConfig, RecentBestsellers


class MostOrderedConfig(BestsellersConfig):
    half_life_days: PositiveFloat | None = None
    """A user's own order that is this old counts half; by default the best on validation."""


class MostOrdered(RecentBestsellers[MostOrderedConfig]):
    config_type = MostOrderedConfig
    item_weights = ()

    def options(self) -> Options:
        # Where a user's own items are masked, validation cannot tell their orders apart.
        days = (math.inf, 180, 60, 20, 7, 1) if self.data.counts_repeats else [math.inf]
        return {"half_life_days": half_lives(self.data, days), **super().options()}

    def history_scorer(self) -> HistoryScorer:
        days, strength = self.chosen("half_life_days"), self.data.target_strength
        return self.then_bestsellers(lambda events: Orders.of(events, strength).faded(days))
