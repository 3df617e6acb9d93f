"""FREEDOM: Zhou and Shen, "A Tale of Two Graphs: Freezing and Denoising Graph Structures for
Multimodal Recommendation", MM 2023.

Shortcut: features are frozen and reduced.
"""

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor

from winnowrec.models.data import TrainingData
from winnowrec.models.graphs import normalised, propagate, thinned, with_loops
from winnowrec.models.layers import Projections
from winnowrec.models.recommenders.baselines.defaults import BaselineConfig
from winnowrec.models.recommenders.pairwise import PairwiseRecommender, Triples, bpr_losses
from winnowrec.models.settings import Fraction, Proportion
from winnowrec.models.sparse import SparseMatrix


class FreedomConfig(BaselineConfig):
    patience: PositiveInt = 10
    edge_dropout: Fraction = 0.8
    """The share of the likes pruned in each epoch, those of busy nodes sooner."""
    image_share: Proportion = 0.1
    """Of the item graph. The other modalities share the rest equally."""
    modal_weight: NonNegativeFloat = 0.001
    """Of the ranking loss on each modality's features."""


class Freedom[ConfigT: FreedomConfig](PairwiseRecommender[ConfigT]):
    config_type = FreedomConfig
    reads_content = True
    ablations = {"w/o pruning": {"edge_dropout": 0.0}}

    def __init__(self, config: ConfigT, data: TrainingData) -> None:
        super().__init__(config, data)
        self.projections = Projections(data, config.width)
        self.item_graph = _frozen_graph(data, config.image_share)
        self.pruned = self.graph

    def rewire(self) -> None:
        self.pruned = self.graph
        if self.training:
            self.pruned = thinned(self.data.likes, self.config.edge_dropout, self.edge_chances())

    def edge_chances(self) -> Tensor:
        return self.user_items.values

    def embeddings(self) -> Tensor:
        return self.encoded(self.ids)

    def encoded(self, ids: Tensor) -> Tensor:
        nodes = propagate(self.pruned, ids, self.config.layers)
        return self.with_item_term(nodes, self.item_graph @ self.sides(ids)[1])

    def loss(self, triples: Triples) -> Tensor:
        return self.backbone_loss(triples, self.embeddings())

    def backbone_loss(self, triples: Triples, nodes: Tensor) -> Tensor:
        batch, size = self.nodes(triples) @ nodes, triples.sample_size
        loss = bpr_losses(batch).mean()
        users = batch[:size]
        for items in self.projections(torch.cat([triples.liked[:size], triples.unliked[:size]])):
            loss = loss + self.config.modal_weight * bpr_losses(torch.cat([users, items])).mean()
        return loss


def _frozen_graph(data: TrainingData, image_share: float) -> SparseMatrix:
    """The weighted sum of the modalities' unweighted neighbour graphs."""
    others = len(data.modalities.keys() - {"image"})
    image_share = (image_share if others else 1) if "image" in data.modalities else 0
    graph = SparseMatrix.empty((data.items, data.items), data.device)
    for name, modality in data.modalities.items():
        edges = with_loops(modality.neighbours, modality.present)
        share = image_share if name == "image" else (1 - image_share) / others
        graph += normalised(edges.with_values(torch.ones_like(edges.values))).scaled(share)
    return graph
