"""The item graphs that LATTICE and MICRO learn, one for each modality."""

import torch
from torch import Tensor, nn

from winnowrec.models.data import TrainingData
from winnowrec.models.edges import Edges
from winnowrec.models.graphs import with_loops
from winnowrec.models.layers import Projections, unit
from winnowrec.models.neighbours.nearest_items import nearest_neighbours

_LEAST_DEGREE = 1e-6


class LatentGraphs(nn.Module):
    """λ × the raw features' neighbour graph + (1 - λ) × that of their learned projections.

    Both are sparse. `rewire` picks the learned graph's edges, and every step learns their weights.
    """

    def __init__(self, data: TrainingData, width: int, raw_share: float) -> None:
        super().__init__()
        self.modalities, self.raw_share = list(data.modalities.values()), raw_share
        self.projections = Projections(data, width)
        self.raw = [modality.graph for modality in self.modalities]
        self.learned: list[Edges] = []

    def rewire(self) -> None:
        self.learned = []
        for modality, vectors in zip(self.modalities, self.projections(), strict=True):
            nearest = nearest_neighbours(vectors, max(int(modality.neighbours.lengths.max()), 1))
            self.learned.append(Edges(with_loops(nearest, modality.present)))

    def forward(self, items: Tensor) -> list[Tensor]:
        """Each graph's convolution of the items' embeddings."""
        views = []
        for raw, edges, vectors in zip(self.raw, self.learned, self.projections(), strict=True):
            directions = unit(vectors)
            cosines = edges.dots(directions, directions).relu()
            scale = edges.row_sums(cosines).clamp(min=_LEAST_DEGREE).rsqrt().unsqueeze(1)
            learned = scale * edges.spread(cosines, scale * items)
            views.append(torch.lerp(learned, raw @ items, self.raw_share))
        return views
