"""BM3: Zhou et al., "Bootstrap Latent Representations for Multi-modal Recommendation", WWW 2023.

It uses no negatives. Shortcuts: features are frozen and reduced, and the modalities are aligned
on part of a batch.
"""

from typing import ClassVar

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from ..data import TrainingData
from ..layers import Dropout, Projections, unit, xavier
from ..settings import Fraction
from .base import Ablations
from .compared import BaselineConfig
from .pairwise import PairwiseRecommender, Triples


class BM3Config(BaselineConfig):
    weight_decay: NonNegativeFloat = 0.2
    network_rate: PositiveFloat = 0.1
    min_epochs: PositiveInt = 15
    """For its first epochs it only ranks by popularity."""
    patience: PositiveInt = 10
    layers: NonNegativeInt = 2
    dropout: Fraction = 0.5
    """What sets a target apart from its online view."""
    modal_weight: NonNegativeFloat = 2.0
    """Of the losses that align each modality with the items, and with itself."""
    penalty: NonNegativeFloat = 0.1
    """On the norms of the users' and the items' embeddings."""


class BM3(PairwiseRecommender[BM3Config]):
    config_type = BM3Config
    reads_content = True
    ablations: ClassVar[Ablations] = {"w/o modalities": {"modal_weight": 0.0}}

    def __init__(self, config: BM3Config, data: TrainingData) -> None:
        super().__init__(config, data)
        self.projections = Projections(data, config.width)
        self.predictor = nn.Linear(config.width, config.width)
        self.predictor.weight = xavier(config.width, config.width)
        self.dropout = Dropout(config.dropout)

    def embeddings(self) -> Tensor:
        predicted: Tensor = self.predictor(self._encoded())
        return predicted

    def loss(self, triples: Triples) -> Tensor:
        config, (all_users, all_items) = self.config, self.sides(self._encoded())
        users = all_users.index_select(0, triples.users)
        items = all_items.index_select(0, triples.liked)
        item_targets, size = self._target(items), triples.sample_size
        loss = self._miss(users, item_targets) + self._miss(items, self._target(users))
        for content in self.projections(triples.liked[:size]):
            targets = item_targets[:size] + self._target(content)
            loss = loss + config.modal_weight * (1 + self._miss(content, targets))
        norms: Tensor = all_users.norm() + all_items.norm()
        return loss + config.penalty * norms / self.data.items

    def _encoded(self) -> Tensor:
        return self.with_item_term(self.propagated(self.ids), self.sides(self.ids)[1])

    def _target(self, online: Tensor) -> Tensor:
        return unit(self.dropout(online.detach()))

    def _miss(self, online: Tensor, targets: Tensor) -> Tensor:
        """One minus the mean cosine between the prediction and a unit target."""
        return 1 - (unit(self.predictor(online)) * targets).sum() / len(online)
