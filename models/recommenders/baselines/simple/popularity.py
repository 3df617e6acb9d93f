"""The same list for everyone: items by their number of likes."""

from winnowrec.models.recommenders.base import BasketRecommender, BasketScorer
from winnowrec.models.settings import Settings


class Popularity(BasketRecommender[Settings]):
    uses_seed = False

    def basket_scorer(self) -> BasketScorer:
        counts = self.data.likes.column_counts.float()
        return lambda baskets: counts.repeat(len(baskets), 1)
