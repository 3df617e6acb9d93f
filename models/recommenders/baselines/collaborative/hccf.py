"""HCCF: Xia et al., "Hypergraph Contrastive Collaborative Filtering", SIGIR 2022.

As in its authors' PyTorch version, the ranking loss is BPR and the graph convolution is linear.
Hyperedges take the mean of their nodes, not the sum, so that one learning rate suits any size.
Shortcuts: the incidence matrix E W is never formed and so has no dropout, edges are dropped once
an epoch, and the contrast is within part of a batch.
"""

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import leaky_relu

from winnowrec.models.data import TrainingData
from winnowrec.models.graphs import thinned
from winnowrec.models.layers import total, xavier
from winnowrec.models.recommenders.baselines.defaults import WITHOUT_CONTRAST, ContrastConfig
from winnowrec.models.recommenders.pairwise import PairwiseRecommender, Triples
from winnowrec.models.settings import Fraction

from .hypergraphs import LEAK, HyperedgeMixer


class HCCFConfig(ContrastConfig):
    layers: NonNegativeInt = 3
    learning_rate: PositiveFloat = 0.003
    weight_decay: NonNegativeFloat = 2.0
    temperature: PositiveFloat = 0.5
    hyperedges: PositiveInt = 128
    edge_dropout: Fraction = 0.5


class _Hypergraph(nn.Module):
    def __init__(self, config: HCCFConfig) -> None:
        super().__init__()
        self.incidence = xavier(config.width, config.hyperedges)
        self.mixer = HyperedgeMixer(config.hyperedges, depth=3)

    def forward(self, ids: Tensor, nodes: Tensor) -> Tensor:
        """σ(H ψ(Hᵀ E)), where H = ids × W."""
        hyperedges = self.mixer(self.incidence.T @ (ids.T @ nodes) / len(nodes))
        return leaky_relu(ids @ (self.incidence @ hyperedges), LEAK)


class HCCF(PairwiseRecommender[HCCFConfig]):
    config_type = HCCFConfig
    ablations = WITHOUT_CONTRAST

    def __init__(self, config: HCCFConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.hypergraphs = nn.ModuleList([_Hypergraph(config), _Hypergraph(config)])
        self.local_graph = self.graph

    def rewire(self) -> None:
        dropout = self.config.edge_dropout
        self.local_graph = thinned(self.data.likes, dropout) if self.training else self.graph

    def embeddings(self) -> Tensor:
        return self._views()[0]

    def loss(self, triples: Triples) -> Tensor:
        config, (nodes, pairs) = self.config, self._views()
        loss = self.ranking_loss(triples, nodes)
        for local, hyper in pairs:
            agreement = self.agreement_loss(triples, local.detach(), hyper, config.temperature)
            loss = loss + config.contrast_weight * agreement
        return loss

    def _views(self) -> tuple[Tensor, list[tuple[Tensor, Tensor]]]:
        """The sum of all layers, and each layer's local and global embeddings."""
        layers: list[Tensor] = [self.ids]
        ids, pairs = self.sides(self.ids), []
        for _ in range(self.config.layers):
            sides = zip(self.hypergraphs, ids, self.sides(layers[-1]), strict=True)
            hyper = torch.cat([hypergraph(own, nodes) for hypergraph, own, nodes in sides])
            pairs.append((self.local_graph @ layers[-1], hyper))
            layers.append(total(pairs[-1]))
        return total(layers), pairs
