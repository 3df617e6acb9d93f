"""LightGCN: He et al., "Simplifying and Powering Graph Convolution Network for Recommendation",
SIGIR 2020."""

from pydantic import NonNegativeFloat
from torch import Tensor

from ..settings import Fraction
from .pairwise import PairwiseConfig, PairwiseRecommender, Triples, bpr_losses


class LightGCNConfig(PairwiseConfig):
    weight_decay: NonNegativeFloat = 0.1
    averaging: Fraction = 0.5
    l2: NonNegativeFloat = 1e-4
    """Weight of the squared length of the batch's id embeddings."""


class LightGCN(PairwiseRecommender[LightGCNConfig]):
    config_type = LightGCNConfig

    def embeddings(self) -> Tensor:
        return self.propagated()

    def loss(self, triples: Triples) -> Tensor:
        nodes = self.nodes(triples)
        ranking = bpr_losses(self.embeddings().index_select(0, nodes)).mean()
        lengths = self.ids.index_select(0, nodes).square().sum() / (2 * len(triples.users))
        return ranking + self.config.l2 * lengths
