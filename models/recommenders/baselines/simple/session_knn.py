"""Session kNN, after V-SKNN: Ludewig and Jannach, "Evaluation of Session-based Recommendation
Algorithms", 2018.

A whole history counts as one session. Its weights fall as a power of each step's age.
"""

from functools import cached_property

import numpy as np
from pydantic import NonNegativeFloat, PositiveInt
from scipy.sparse import csr_array

from winnowrec.models.events import Events
from winnowrec.models.neighbours.item_counts import strongest, with_values
from winnowrec.models.recommenders.base import HistoryScorer

from .choosing import Options
from .orders import Orders
from .recent_bestsellers import BestsellersConfig, RecentBestsellers

_MOST_EVENTS = 50
_SESSIONS_AN_ITEM = 500


class SessionKNNConfig(BestsellersConfig):
    nearest: PositiveInt | None = None
    """How many other sessions are asked."""
    recency: NonNegativeFloat | None = None
    """A session's n-th latest step weighs 1 ÷ n to this power."""
    rarity: NonNegativeFloat | None = None
    """A score is scaled by the item's inverse document frequency to this power."""


class SessionKNN(RecentBestsellers[SessionKNNConfig]):
    config_type = SessionKNNConfig

    def options(self) -> Options:
        return {
            "recency": (1, 0.5, 2, 4) if self.data.forecasting else [0],
            "nearest": (100, 30, 500),
            "rarity": (0, 1, 2),
            **self.tie_breaks(),
        }

    def history_scorer(self) -> HistoryScorer:
        recency, count = self.chosen("recency"), int(self.chosen("nearest"))
        sessions, latest = self._sessions
        rarities = np.log1p(self.data.users / sessions.sum(axis=0).clip(min=1))
        votes = with_values(sessions, rarities[sessions.indices] ** self.chosen("rarity"))

        def score(events: Events) -> csr_array:
            orders = Orders.of(events.last(_MOST_EVENTS), self.data.target_strength)
            own = orders.by_user((1.0 + orders.firsts.steps_ago) ** -recency)
            return csr_array(strongest(csr_array(own @ latest), count) @ votes)

        return self.then_bestsellers(score)

    @cached_property
    def _sessions(self) -> tuple[csr_array, csr_array]:
        """Sessions × items; and items × the latest sessions of each, which have unit length."""
        likes = self.data.events.likes
        sessions = likes.matrix().sign()
        by_item, ranks = csr_array(sessions.T), likes.last_seconds.argsort(stable=True).argsort()
        latest = strongest(with_values(by_item, 1.0 + ranks[by_item.indices]), _SESSIONS_AN_ITEM)
        return sessions, with_values(latest, np.diff(sessions.indptr)[latest.indices] ** -0.5)
