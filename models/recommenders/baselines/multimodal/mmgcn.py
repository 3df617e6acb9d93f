"""MMGCN: Wei et al., "Multi-modal Graph Convolution Network for Personalized Recommendation of
Micro-video", MM 2019, with mean aggregation and the element-wise combination.

Shortcut: features are reduced, and projected to the width of an embedding.
"""

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat
from torch import Tensor, nn
from torch.nn.functional import leaky_relu_

from winnowrec.models.data import TrainingData
from winnowrec.models.graphs import row_means
from winnowrec.models.layers import Projections, total, unit, xavier
from winnowrec.models.recommenders.baselines.defaults import BaselineConfig
from winnowrec.models.recommenders.pairwise import PairwiseRecommender
from winnowrec.models.sparse import SparseMatrix


class MMGCNConfig(BaselineConfig):
    layers: NonNegativeInt = 1
    learning_rate: PositiveFloat = 0.005
    weight_decay: NonNegativeFloat = 5.0
    network_rate: PositiveFloat = 0.02


class _Layer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.aggregate, self.own, self.combine = (xavier(width, width) for _ in range(3))

    def forward(self, means: SparseMatrix, nodes: Tensor, ids: Tensor) -> Tensor:
        """The id embedding is what joins the modalities."""
        neighbours = leaky_relu_((means @ nodes) @ self.aggregate)
        own = leaky_relu_(nodes @ self.own) + ids
        return leaky_relu_(torch.addmm(own, neighbours, self.combine))


class MMGCN(PairwiseRecommender[MMGCNConfig]):
    config_type = MMGCNConfig
    reads_content = True

    def __init__(self, config: MMGCNConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.means = row_means(self.graph)
        self.projections = Projections(data, config.width)
        self.tastes = nn.ParameterList(xavier(data.users, config.width) for _ in data.modalities)
        self.towers = nn.ModuleList(
            nn.ModuleList(_Layer(config.width) for _ in range(config.layers))
            for _ in range(max(len(data.modalities), 1))
        )

    def tables(self) -> list[nn.Parameter]:
        return [self.ids, *self.tastes]

    def embeddings(self) -> Tensor:
        """With no content, one tower reads the ids."""
        inputs = [torch.cat(sides) for sides in zip(self.tastes, self.projections(), strict=True)]
        outputs = []
        for tower, features in zip(self.towers, inputs or [self.ids], strict=True):
            nodes = unit(features)
            for layer in tower.children():
                nodes = layer(self.means, nodes, self.ids)
            outputs.append(nodes)
        return total(outputs) / len(outputs)
