"""LGMRec: Guo et al., "Local and Global Graph Learning for Multimodal Recommendation", AAAI 2024.

Scoring takes the hyperedges' softmax without its Gumbel noise, so that it repeats.
Shortcuts: features are reduced, and the contrast is within part of a batch.
"""

from itertools import combinations

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import gumbel_softmax

from winnowrec.models.data import TrainingData
from winnowrec.models.graphs import row_means
from winnowrec.models.layers import Dropout, Projections, total, unit
from winnowrec.models.recommenders.baselines.defaults import WITHOUT_CONTRAST, ContrastConfig
from winnowrec.models.recommenders.pairwise import PairwiseRecommender, Triples
from winnowrec.models.settings import Fraction


class LGMRecConfig(ContrastConfig):
    layers: NonNegativeInt = 4
    weight_decay: NonNegativeFloat = 0.7
    network_rate: PositiveFloat = 3.0
    network_decay: NonNegativeFloat = 2.0
    averaging: Fraction = 0.8
    contrast_weight: NonNegativeFloat = 0.001
    modal_layers: NonNegativeInt = 4
    """Rounds of propagation of each modality's features."""
    hyperedges: PositiveInt = 4
    dropout: Fraction = 0.5
    """Of the nodes' memberships in hyperedges."""
    global_weight: NonNegativeFloat = 0.05
    """α, the length of the hypergraph's part of an embedding."""


class LGMRec(PairwiseRecommender[LGMRecConfig]):
    config_type = LGMRecConfig
    reads_content = True
    ablations = {"w/o global": {"global_weight": 0.0}, **WITHOUT_CONTRAST}

    def __init__(self, config: LGMRecConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.projections = Projections(data, config.width)
        self.affinities = Projections(data, config.hyperedges)
        self.dropout = Dropout(config.dropout)
        self.history_means = row_means(data.likes)

    def embeddings(self) -> Tensor:
        return self._views()[0]

    def loss(self, triples: Triples) -> Tensor:
        config, (nodes, global_views) = self.config, self._views()
        loss = self.ranking_loss(triples, nodes)
        for view, other in combinations(global_views, 2):
            agreement = self.agreement_loss(triples, view, other, config.temperature)
            loss = loss + config.contrast_weight * agreement
        return loss

    def _views(self) -> tuple[Tensor, list[Tensor]]:
        """The final embeddings, and each modality's global ones."""
        collaborative = self.propagated(self.ids)
        if not self.data.modalities:
            return collaborative, []
        local = total([collaborative, *map(self._modal, self.projections())])
        items = self.sides(collaborative)[1]
        global_views = [self._global(affinities, items) for affinities in self.affinities()]
        fused = local.add(unit(total(global_views)), alpha=self.config.global_weight)
        return fused, global_views

    def _modal(self, items: Tensor) -> Tensor:
        nodes = torch.cat([self.history_means @ items, items])
        for _ in range(self.config.modal_layers):
            nodes = self.graph @ nodes
        return unit(nodes)

    def _global(self, affinities: Tensor, items: Tensor) -> Tensor:
        """Hyperedges gather from items, and hand on to both users and items."""
        # With the few hyperedges first, the softmax is vectorised over the nodes.
        logits = torch.cat([self.data.likes @ affinities, affinities]).T.contiguous()
        if self.training:
            members = self.dropout(gumbel_softmax(logits, self.config.temperature, dim=0))
        else:
            members = (logits / self.config.temperature).softmax(0)
        gathered: Tensor = members.T @ (members[:, self.data.users :] @ items)
        return gathered
