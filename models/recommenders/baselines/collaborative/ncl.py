"""NCL: Lin et al., "Improving Graph Collaborative Filtering with Neighborhood-enriched Contrastive
Learning", WWW 2022.

Shortcuts: both contrasts are within part of a batch, and k-means takes a few rounds an epoch.
"""

import faiss
import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor

from winnowrec.models.recommenders.baselines.defaults import ContrastConfig
from winnowrec.models.recommenders.pairwise import PairwiseRecommender, Triples

_ROUNDS = 3
_LEAST_MEAN_MEMBERS = 5


class NCLConfig(ContrastConfig):
    layers: NonNegativeInt = 4
    contrast_weight: NonNegativeFloat = 0.001
    temperature: PositiveFloat = 0.1
    prototype_weight: NonNegativeFloat = 0.001
    """Of the contrast between a node and its cluster's centre."""
    clusters: PositiveInt = 1000
    """Of the users, and of the items; at most one for every five."""


class NCL(PairwiseRecommender[NCLConfig]):
    config_type = NCLConfig
    ablations = {
        "w/o structural": {"contrast_weight": 0.0},
        "w/o semantic": {"prototype_weight": 0.0},
    }
    prototypes: Tensor

    def rewire(self) -> None:
        """The E step."""
        if self.training:
            sides = self.sides(self.ids)
            self.prototypes = torch.cat([_centres(side, self.config.clusters) for side in sides])

    def embeddings(self) -> Tensor:
        return self.propagated(self.ids)

    def loss(self, triples: Triples) -> Tensor:
        config, two_hops = self.config, self.graph @ (self.graph @ self.ids)
        structural = self.agreement_loss(triples, two_hops, self.ids, config.temperature)
        semantic = self.agreement_loss(triples, self.ids, self.prototypes, config.temperature)
        sides = config.contrast_weight * structural + config.prototype_weight * semantic
        return super().loss(triples) + sides


def _centres(vectors: Tensor, clusters: int) -> Tensor:
    """The centre of each row's cluster."""
    rows, seed = vectors.numpy(force=True), int(torch.randint(2**31, ()))
    k = max(1, min(clusters, len(rows) // _LEAST_MEAN_MEMBERS))
    means = faiss.Kmeans(rows.shape[1], k, niter=_ROUNDS, seed=seed, min_points_per_centroid=1)
    means.train(rows)
    return torch.as_tensor(means.centroids)[means.assign(rows)[1]].to(vectors.device)
