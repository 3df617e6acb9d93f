"""MICRO: Zhang et al., "Latent Structure Mining with Contrastive Modality Fusion for Multimedia
Recommendation", TKDE 2023, on its LightGCN backbone.

Shortcuts: features are frozen and reduced, the item graphs are sparse, and the contrast is within
part of a batch.
"""

from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor

from winnowrec.models.data import TrainingData
from winnowrec.models.layers import AttentionPool, unit
from winnowrec.models.losses import contrast
from winnowrec.models.recommenders.baselines.defaults import WITHOUT_CONTRAST, ContrastConfig
from winnowrec.models.recommenders.pairwise import PairwiseRecommender, Triples

from .latent_graphs import LatentGraphs
from .lattice import LatticeConfig


class MicroConfig(LatticeConfig, ContrastConfig):
    contrast_weight: NonNegativeFloat = 0.03
    temperature: PositiveFloat = 0.5


class Micro(PairwiseRecommender[MicroConfig]):
    config_type = MicroConfig
    reads_content = True
    ablations = WITHOUT_CONTRAST

    def __init__(self, config: MicroConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.graphs = LatentGraphs(data, config.width, config.raw_share)
        self.pool = AttentionPool(config.width)

    def rewire(self) -> None:
        self.graphs.rewire()

    def embeddings(self) -> Tensor:
        nodes, views = self.propagated(self.ids), self.graphs(self.sides(self.ids)[1])
        return self.with_item_term(nodes, unit(self.pool(views))) if views else nodes

    def loss(self, triples: Triples) -> Tensor:
        config, views = self.config, self.graphs(self.sides(self.ids)[1])
        if not views:
            return super().loss(triples)
        fused, items = self.pool(views), triples.distinct[1]
        nodes = self.with_item_term(self.propagated(self.ids), unit(fused))
        loss, anchors = self.ranking_loss(triples, nodes), fused.index_select(0, items)
        for view in views:
            agreement = contrast(view.index_select(0, items), anchors, config.temperature)
            loss = loss + config.contrast_weight * agreement
        return loss
