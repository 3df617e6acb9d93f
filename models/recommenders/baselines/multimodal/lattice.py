"""LATTICE: Zhang et al., "Mining Latent Structures for Multimedia Recommendation", MM 2021, on its
LightGCN backbone.

Shortcuts: features are frozen and reduced, and the item graphs are sparse.
"""

import torch
from pydantic import NonNegativeFloat
from torch import Tensor, nn

from winnowrec.models.data import TrainingData
from winnowrec.models.layers import total, unit
from winnowrec.models.recommenders.baselines.defaults import BaselineConfig
from winnowrec.models.recommenders.pairwise import PairwiseRecommender
from winnowrec.models.settings import Proportion

from .latent_graphs import LatentGraphs


class LatticeConfig(BaselineConfig):
    weight_decay: NonNegativeFloat = 0.1
    raw_share: Proportion = 0.9
    """λ, the share of the raw features' graph beside the learned one."""


class Lattice(PairwiseRecommender[LatticeConfig]):
    config_type = LatticeConfig
    reads_content = True
    ablations = {"w/o learned graph": {"raw_share": 1.0}}

    def __init__(self, config: LatticeConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.graphs = LatentGraphs(data, config.width, config.raw_share)
        self.importance = nn.Parameter(torch.zeros(len(data.modalities)))

    def rewire(self) -> None:
        self.graphs.rewire()

    def embeddings(self) -> Tensor:
        nodes, views = self.propagated(self.ids), self.graphs(self.sides(self.ids)[1])
        if not views:
            return nodes
        weighted = zip(self.importance.softmax(0), views, strict=True)
        return self.with_item_term(nodes, unit(total([a * view for a, view in weighted])))
