"""LightGCN: He et al., "Simplifying and Powering Graph Convolution Network for Recommendation",
SIGIR 2020."""

from pydantic import NonNegativeFloat
from torch import Tensor

from winnowrec.models.recommenders.pairwise import PairwiseConfig, PairwiseRecommender, Triples
from winnowrec.models.settings import Fraction


class LightGCNConfig(PairwiseConfig):
    weight_decay: NonNegativeFloat = 0.1
    """Stands in for the paper's L2 penalty."""
    averaging: Fraction = 0.5


class LightGCN(PairwiseRecommender[LightGCNConfig]):
    config_type = LightGCNConfig

    def embeddings(self) -> Tensor:
        return self.propagated(self.ids)

    def loss(self, triples: Triples) -> Tensor:
        return self.ranking_loss(triples, self.propagated(self.working_ids()))
