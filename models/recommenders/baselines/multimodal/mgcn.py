"""MGCN: Yu et al., "Multi-View Graph Convolutional Network for Multimedia Recommendation", MM 2023.

Shortcuts: features are frozen and reduced, the purifier's two linear maps are one, and the
contrast is within part of a batch.
"""

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import Tensor, nn

from winnowrec.models.data import TrainingData
from winnowrec.models.layers import AttentionPool, Projections, total
from winnowrec.models.recommenders.baselines.defaults import WITHOUT_CONTRAST, ContrastConfig
from winnowrec.models.recommenders.pairwise import PairwiseRecommender, Triples


class MGCNConfig(ContrastConfig):
    layers: NonNegativeInt = 4
    contrast_weight: NonNegativeFloat = 0.005
    min_epochs: PositiveInt = 15
    """The contrast can hold validation on a plateau for the first dozen epochs."""


class MGCN(PairwiseRecommender[MGCNConfig]):
    config_type = MGCNConfig
    reads_content = True
    ablations = WITHOUT_CONTRAST

    def __init__(self, config: MGCNConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        width = config.width
        self.item_graphs = [modality.graph for modality in data.modalities.values()]
        self.purifiers = Projections(data, width)
        self.preferences = nn.ModuleList(nn.Linear(width, width) for _ in data.modalities)
        self.pool = AttentionPool(width)

    def embeddings(self) -> Tensor:
        behaviour = self.propagated(self.ids)
        return behaviour + self._modal(behaviour) if self.item_graphs else behaviour

    def loss(self, triples: Triples) -> Tensor:
        if not self.item_graphs:
            return super().loss(triples)
        config, behaviour = self.config, self.propagated(self.ids)
        modal = self._modal(behaviour)
        agreement = self.agreement_loss(triples, modal, behaviour, config.temperature)
        return self.ranking_loss(triples, behaviour + modal) + config.contrast_weight * agreement

    def _modal(self, behaviour: Tensor) -> Tensor:
        """What the modalities share, and what each adds as far as behaviour asks for it."""
        ids, views = self.sides(self.ids)[1], []
        for graph, gate in zip(self.item_graphs, self.purifiers(), strict=True):
            items = graph @ (ids * gate.sigmoid())
            views.append(torch.cat([self.user_items @ items, items]))
        shared = self.pool(views)
        own = [
            preference(behaviour).sigmoid_() * (view - shared)
            for preference, view in zip(self.preferences, views, strict=True)
        ]
        return total([shared, *own]) / (len(views) + 1)
