"""Item kNN: Deshpande and Karypis, "Item-Based Top-N Recommendation Algorithms", 2004."""

from functools import cached_property

import numpy as np
from pydantic import NonNegativeFloat, PositiveInt
from scipy.sparse import csr_array, diags_array

from winnowrec.models.events import Events, Floats
from winnowrec.models.neighbours.item_counts import pair_counts, strongest, with_values
from winnowrec.models.recommenders.base import HistoryScorer

from .choosing import Options
from .orders import Orders
from .recent_bestsellers import BestsellersConfig, RecentBestsellers

# Shrinkage reorders an item's nearest by plain cosine, so more are counted than are kept.
_SPARE = 3


class ItemKNNConfig(BestsellersConfig):
    nearest: PositiveInt = 100
    """How many other items each item keeps."""
    shrinkage: NonNegativeFloat | None = None
    """A cosine over n shared users is scaled by n ÷ (n + this)."""
    recency: NonNegativeFloat | None = None
    """A user's n-th latest order weighs 1 ÷ n to this power."""


class ItemKNN(RecentBestsellers[ItemKNNConfig]):
    config_type = ItemKNNConfig

    def options(self) -> Options:
        recency = (0, 0.5, 1, 2, 4) if self.data.forecasting else [0]
        return {"recency": recency, "shrinkage": (10, 0, 100), **self.tie_breaks()}

    def history_scorer(self) -> HistoryScorer:
        similar, recency = self._similar(self.chosen("shrinkage")), self.chosen("recency")

        def score(events: Events) -> csr_array:
            orders = Orders.of(events, self.data.target_strength)
            own = orders.by_user((1.0 + orders.firsts.steps_ago) ** -recency)
            return csr_array(own @ similar)

        return self.then_bestsellers(score)

    def _similar(self, shrinkage: float) -> csr_array:
        cosines, scales = self._cosines
        rows = np.repeat(scales, np.diff(cosines.indptr))
        shared = cosines.data / rows / scales[cosines.indices]
        shrunk = with_values(cosines, cosines.data * shared / (shared + shrinkage))
        return strongest(shrunk, self.config.nearest)

    @cached_property
    def _cosines(self) -> tuple[csr_array, Floats]:
        """Of items' sets of users, each item's own among them; and 1 ÷ each one's length."""
        had = self.data.events.likes.matrix().sign()
        counts = had.sum(axis=0)
        scales = counts.clip(min=1) ** -0.5
        others = pair_counts(had, had, _SPARE * self.config.nearest, scales)
        cosines = diags_array(scales) @ others + diags_array(counts.clip(max=1))
        return csr_array(cosines), scales
