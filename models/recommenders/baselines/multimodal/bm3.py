"""BM3: Zhou et al., "Bootstrap Latent Representations for Multi-modal Recommendation", WWW 2023.

It uses no negatives. Shortcuts: features are reduced, and the modalities are aligned
on part of a batch.
"""

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from winnowrec.models.data import TrainingData
from winnowrec.models.layers import Dropout, unit, xavier
from winnowrec.models.recommenders.baselines.defaults import BaselineConfig
from winnowrec.models.recommenders.pairwise import PairwiseRecommender, Triples
from winnowrec.models.settings import Fraction


class BM3Config(BaselineConfig):
    layers: NonNegativeInt = 1
    learning_rate: PositiveFloat = 0.005
    network_rate: PositiveFloat = 1.0
    weight_decay: NonNegativeFloat = 0.0
    patience: PositiveInt = 15
    dropout: Fraction = 0.5
    """What sets a target apart from its online view."""
    modal_weight: NonNegativeFloat = 2.0
    """Of the losses that align each modality with the items, and with itself."""
    penalty: NonNegativeFloat = 0.1
    """On the norms of the users' and the items' embeddings."""


class BM3(PairwiseRecommender[BM3Config]):
    config_type = BM3Config
    reads_content = True
    ablations = {"w/o modalities": {"modal_weight": 0.0}}

    def __init__(self, config: BM3Config, data: TrainingData) -> None:
        super().__init__(config, data)
        # Frozen, they would bend the shared predictor towards content instead.
        self.features = nn.ParameterList(m.vectors.clone() for m in data.modalities.values())
        self.projections = nn.ModuleList(nn.Linear(f.shape[1], config.width) for f in self.features)
        self.predictor = nn.Linear(config.width, config.width)
        self.predictor.weight = xavier(config.width, config.width)
        self.dropout = Dropout(config.dropout)

    def tables(self) -> list[nn.Parameter]:
        return [self.ids, *self.features]

    def embeddings(self) -> Tensor:
        predicted: Tensor = self.predictor(self._encoded())
        return predicted

    def loss(self, triples: Triples) -> Tensor:
        config, (all_users, all_items) = self.config, self.sides(self._encoded())
        users = all_users.index_select(0, triples.users)
        items = all_items.index_select(0, triples.liked)
        item_targets, size = self._target(items), triples.sample_size
        loss = self._miss(users, item_targets) + self._miss(items, self._target(users))
        for features, project in zip(self.features, self.projections, strict=True):
            content = project(features.index_select(0, triples.liked[:size]))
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
