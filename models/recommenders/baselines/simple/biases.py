"""The mean rating plus a user's and an item's bias: what every rating model must beat."""

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor

from winnowrec.models.data import TrainingData
from winnowrec.models.histories import Histories
from winnowrec.models.recommenders.base import HistoryRecommender, HistoryScorer
from winnowrec.models.settings import Settings

_SWEEPS = 10


class BiasesConfig(Settings):
    user_shrinkage: PositiveFloat = 5.0
    """A bias is the sum of its errors over their number plus this."""
    item_shrinkage: NonNegativeFloat = 5.0


class RatingBiases:
    """μ, b_u and b_x of DDM-AEDA's Eq. 12, by alternating least squares.

    Without ratings, a like counts as 1 and is set against as many untouched items at 0.
    """

    def __init__(self, config: BiasesConfig, data: TrainingData) -> None:
        self.config, self.is_rated = config, data.is_rated
        if not self.is_rated:
            counts = data.likes.column_counts
            self.mean, self.items = 0.5, counts / (counts + counts.float().mean()) - 0.5
            return
        rated = data.histories.keep(data.histories.ratings.values.isfinite())
        values, by_item = rated.ratings.values, rated.ratings.columns
        self.mean = values.mean().item()
        self.items = torch.zeros(data.items, device=data.device)
        counts = (rated.ratings.column_counts + config.item_shrinkage).clamp(min=1)
        for _ in range(_SWEEPS):
            errors = values - self.mean - self.users(rated)[rated.ratings.rows]
            self.items = torch.zeros_like(self.items).index_add_(0, by_item, errors) / counts

    def users(self, histories: Histories) -> Tensor:
        ratings = histories.ratings.keep(histories.ratings.values.isfinite() & self.is_rated)
        errors = ratings.with_values(ratings.values - self.mean - self.items[ratings.columns])
        return errors.row_sums() / (ratings.lengths + self.config.user_shrinkage)

    def __call__(self, histories: Histories) -> Tensor:
        """Users × items."""
        return (self.mean + self.users(histories)).unsqueeze(1) + self.items


class Biases(HistoryRecommender[BiasesConfig]):
    config_type = BiasesConfig
    uses_seed = False
    predicts_ratings = True

    def __init__(self, config: BiasesConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.biases = RatingBiases(config, data)

    def history_scorer(self) -> HistoryScorer:
        return self.biases
