"""TIFU-KNN: Hu et al., "Modeling Personalized Item Frequency Information for Next-basket
Recommendation", SIGIR 2020.

Shortcut: a user's neighbours are sought among the heaviest buyers of each of their items.
"""

import numpy as np
from pydantic import PositiveInt
from scipy.sparse import csr_array

from winnowrec.models.events import Events
from winnowrec.models.neighbours.item_counts import strongest, with_values
from winnowrec.models.recommenders.base import HistoryScorer
from winnowrec.models.settings import Proportion

from .choosing import Options
from .orders import Orders
from .recent_bestsellers import BestsellersConfig, RecentBestsellers

_GROUPS = 7
_BUYERS_AN_ITEM = 500


class TifuKNNConfig(BestsellersConfig):
    nearest: PositiveInt | None = None
    """How many other users are asked."""
    own_share: Proportion | None = None
    """α, the weight of a user's own vector beside the mean of their neighbours'."""
    order_decay: Proportion | None = None
    """r_b: an order weighs this share of the next in its group."""
    group_decay: Proportion | None = None
    """r_g: each of a history's seven groups of orders weighs this share of the next."""


class TifuKNN(RecentBestsellers[TifuKNNConfig]):
    config_type = TifuKNNConfig

    def options(self) -> Options:
        ordered = self.data.forecasting
        return {
            "own_share": (0.7, 0.2, 0.45, 0.9) if self.data.counts_repeats else [0.7],
            "nearest": (300, 30, 100, 900),
            "group_decay": (0.7, 0.4, 0.9) if ordered else [1],
            "order_decay": (0.9, 1) if ordered else [1],
            **self.tie_breaks(),
        }

    def history_scorer(self) -> HistoryScorer:
        share, count = self.chosen("own_share"), int(self.chosen("nearest"))
        known = self._vectors(self.orders)
        buyers = strongest(csr_array(known.T), _BUYERS_AN_ITEM)
        squares = known.power(2).sum(axis=1)

        def score(events: Events) -> csr_array:
            own = self._vectors(Orders.of(events, self.data.target_strength))
            dots = csr_array(own @ buyers)
            # Rises as the Euclidean distance falls, and is above zero.
            nearness = 2 * dots.data - squares[dots.indices] + squares.max()
            near = strongest(with_values(dots, nearness), count).sign()
            return csr_array(share * own + (1 - share) / count * (near @ known))

        return self.then_bestsellers(score)

    def _vectors(self, orders: Orders) -> csr_array:
        """The decayed mean over a user's groups of the decayed mean of each group's orders."""
        firsts = orders.firsts
        lengths = firsts.lengths[firsts.users]
        groups = lengths.clip(max=_GROUPS)
        group = firsts.steps_ago * groups // lengths
        start, stop = (-(-edge * lengths // groups) for edge in (group, group + 1))
        within = np.power(self.chosen("order_decay"), firsts.steps_ago - start) / (stop - start)
        return orders.by_user(within * np.power(self.chosen("group_decay"), group) / groups)
