"""Content similarity alone: the cosine of a history's content and an item's, in all modalities."""

import torch
from torch.nn.functional import normalize

from winnowrec.models.data import TrainingData
from winnowrec.models.errors import ModelError
from winnowrec.models.recommenders.base import BasketRecommender, BasketScorer
from winnowrec.models.settings import Settings


class ContentSimilarity(BasketRecommender[Settings]):
    reads_content = True
    uses_seed = False

    def __init__(self, config: Settings, data: TrainingData) -> None:
        super().__init__(config, data)
        if not data.modalities:
            raise ModelError("The model 'content' needs item text, images, reviews or categories.")

    def basket_scorer(self) -> BasketScorer:
        items = normalize(torch.cat([m.vectors for m in self.data.modalities.values()], dim=1))
        return lambda baskets: normalize(baskets @ items) @ items.T
