"""The mapping between hyperedges that HCCF and SHT share."""

from torch import Tensor, nn
from torch.nn.functional import leaky_relu

from winnowrec.models.layers import xavier

LEAK = 0.5


class HyperedgeMixer(nn.Module):
    """Hierarchical hypergraph mapping: X + σ(V X), `depth` times."""

    def __init__(self, hyperedges: int, depth: int) -> None:
        super().__init__()
        self.maps = nn.ParameterList(xavier(hyperedges, hyperedges) for _ in range(depth))

    def forward(self, hyperedges: Tensor) -> Tensor:
        for weights in self.maps:
            hyperedges = hyperedges + leaky_relu(weights @ hyperedges, LEAK)
        return hyperedges
