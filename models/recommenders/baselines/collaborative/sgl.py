"""SGL: Wu et al., "Self-supervised Graph Learning for Recommendation", SIGIR 2021, with edge
dropout.

Shortcut: the contrast is within part of a batch.
"""

from pydantic import NonNegativeInt
from torch import Tensor

from winnowrec.models.graphs import propagate, thinned
from winnowrec.models.recommenders.baselines.defaults import WITHOUT_CONTRAST, ContrastConfig
from winnowrec.models.recommenders.pairwise import PairwiseRecommender, Triples
from winnowrec.models.settings import Fraction
from winnowrec.models.sparse import SparseMatrix


class SGLConfig(ContrastConfig):
    layers: NonNegativeInt = 4
    edge_dropout: Fraction = 0.1
    """The share of the likes that each of an epoch's two views lacks."""


class SGL(PairwiseRecommender[SGLConfig]):
    config_type = SGLConfig
    ablations = WITHOUT_CONTRAST
    views: list[SparseMatrix]

    def rewire(self) -> None:
        if self.training:
            self.views = [thinned(self.data.likes, self.config.edge_dropout) for _ in range(2)]

    def embeddings(self) -> Tensor:
        return self.propagated(self.ids)

    def loss(self, triples: Triples) -> Tensor:
        config = self.config
        view, other = (propagate(graph, self.ids, config.layers) for graph in self.views)
        agreement = self.agreement_loss(triples, view, other, config.temperature)
        return super().loss(triples) + config.contrast_weight * agreement
