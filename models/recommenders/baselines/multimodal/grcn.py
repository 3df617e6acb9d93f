"""GRCN: Wei et al., "Graph-Refined Convolutional Network for Multimedia Recommendation with
Implicit Feedback", MM 2020.

Shortcut: features are reduced.
"""

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat
from torch import Tensor, nn
from torch.nn.functional import leaky_relu

from winnowrec.models.data import TrainingData
from winnowrec.models.edges import Edges
from winnowrec.models.graphs import row_means
from winnowrec.models.layers import Projections, total, unit, xavier
from winnowrec.models.recommenders.baselines.defaults import BaselineConfig
from winnowrec.models.recommenders.pairwise import PairwiseRecommender

_FIRST_CONFIDENCE = 0.3


class GRCNConfig(BaselineConfig):
    learning_rate: PositiveFloat = 0.003
    weight_decay: NonNegativeFloat = 0.0
    network_rate: PositiveFloat = 1.0
    routings: NonNegativeInt = 1
    """How often a user's taste moves towards the liked items that agree with it."""


class GRCN(PairwiseRecommender[GRCNConfig]):
    config_type = GRCNConfig
    reads_content = True
    ablations = {"w/o routing": {"routings": 0}}

    def __init__(self, config: GRCNConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.likes, self.edges = Edges(data.likes), Edges(self.graph)
        self.projections = Projections(data, config.width)
        self.tastes = nn.ParameterList(xavier(data.users, config.width) for _ in data.modalities)
        shape = len(data.modalities), len(self.ids)
        self.confidence = nn.Parameter(torch.full(shape, _FIRST_CONFIDENCE))

    def tables(self) -> list[nn.Parameter]:
        return [self.ids, *self.tastes]

    def embeddings(self) -> Tensor:
        content = list(map(self._prototypes, self.tastes, self.projections()))
        affinities = [self.edges.attention(nodes, nodes) for nodes in content]
        weights, layers = self._refined(affinities), [unit(self.ids)]
        content = [x + self.edges.spread(a, x) for x, a in zip(content, affinities, strict=True)]
        for _ in range(self.config.layers):
            layers.append(self.edges.spread(weights, layers[-1]))
        return torch.cat([total(layers), *content], 1)

    def _prototypes(self, tastes: Tensor, items: Tensor) -> Tensor:
        """The users' routed tastes in one modality, then the items' content."""
        tastes, items = unit(tastes), unit(leaky_relu(items))
        for _ in range(self.config.routings):
            agreement = self.likes.attention(tastes, items)
            tastes = unit(tastes + self.likes.spread(agreement, items))
        return torch.cat([tastes, items])

    def _refined(self, affinities: list[Tensor]) -> Tensor:
        """An edge weighs as much as its best modality says; one that none speaks for is cut."""
        if not affinities:
            return row_means(self.graph).values
        confidence = [of_nodes.index_select(0, self.graph.columns) for of_nodes in self.confidence]
        return (torch.stack(affinities) * torch.stack(confidence)).amax(0).relu()
