"""The same list for everyone: items by their number of likes."""

from ..settings import Settings
from .base import BasketRecommender, BasketScorer


class Popularity(BasketRecommender[Settings]):
    uses_seed = False

    def basket_scorer(self) -> BasketScorer:
        counts = self.data.likes.column_counts.float()
        return lambda baskets: counts.repeat(len(baskets), 1)
