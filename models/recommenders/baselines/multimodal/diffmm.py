"""DiffMM: Jiang et al., "Multi-Modal Diffusion Model for Recommendation", MM 2024, contrasting each
modality's view with the main one.

Shortcuts: features are reduced; the contrast is within part of a batch; and the denoiser's hidden
layer is as wide as an embedding, not 1,000. The noise is added in that layer and the reverse chain
stays in it, so a user's row over all items is formed only to pick its largest entries.
"""

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import leaky_relu, mse_loss

from winnowrec.models.data import TrainingData
from winnowrec.models.diffusion import Diffusion
from winnowrec.models.graphs import bipartite, normalised, strongest_links, with_loops
from winnowrec.models.layers import Projections, total, unit, xavier
from winnowrec.models.recommenders.baselines.defaults import WITHOUT_CONTRAST, ContrastConfig
from winnowrec.models.recommenders.pairwise import PairwiseRecommender, Triples
from winnowrec.models.sparse import SparseMatrix

_LAST_BETA = 0.001
_LEAK = 0.2


class DiffMMConfig(ContrastConfig):
    weight_decay: NonNegativeFloat = 1.5
    network_rate: PositiveFloat = 0.1
    contrast_weight: NonNegativeFloat = 0.02
    temperature: PositiveFloat = 0.5
    steps: PositiveInt = 5
    """T, the number of diffusion steps."""
    links: PositiveInt = 1
    """The items that each modality's generated graph gives a user."""
    injection_weight: NonNegativeFloat = 0.01
    """Of the loss that ties a generated history's content to the real one's embeddings."""
    generated_weight: NonNegativeFloat = 0.2
    """Of the generated graphs' messages."""
    residual_weight: NonNegativeFloat = 0.5
    """ω, the length of the first layer's part of an embedding."""


class _GraphDiffusion(nn.Module):
    """Denoises users' rows of the interaction matrix, for one modality."""

    def __init__(self, config: DiffMMConfig, items: int) -> None:
        super().__init__()
        self.config, self.diffusion = config, Diffusion(config.steps, last_beta=_LAST_BETA)
        self.encoder, self.decoder = xavier(items, config.width), xavier(items, config.width)
        self.step_bias = nn.Parameter(torch.zeros(config.steps, config.width))

    def loss(self, likes: SparseMatrix, content: Tensor, ids: Tensor) -> Tensor:
        clean, step = likes @ self.encoder, self.diffusion.random_step()
        noise = torch.randn_like(clean) * self.encoder.norm(dim=0)
        hidden = self._hidden(self.diffusion.noised(clean, step, noise), step)
        # |hidden Dᵀ - likes|², multiplied out.
        crossed = hidden * (hidden @ (self.decoder.T @ self.decoder) - 2 * (likes @ self.decoder))
        error = (crossed.sum() + len(likes.columns)) / len(likes)
        injection = mse_loss(hidden @ (self.decoder.T @ content), likes @ ids)
        return error / likes.width + self.config.injection_weight * injection

    def generate(self, likes: SparseMatrix) -> SparseMatrix:
        round_trip = self.decoder.T @ self.encoder
        before_last = self.diffusion.reconstruct(
            likes @ self.encoder, lambda x, step: self._hidden(x, step) @ round_trip, until=1
        )
        return strongest_links(self._hidden(before_last, 1), self.decoder, self.config.links)

    def _hidden(self, encoded: Tensor, step: int) -> Tensor:
        return (encoded + self.step_bias[step - 1]).tanh()


class DiffMM(PairwiseRecommender[DiffMMConfig]):
    config_type = DiffMMConfig
    reads_content = True
    ablations = {"w/o MSI": {"injection_weight": 0.0}, **WITHOUT_CONTRAST}

    def __init__(self, config: DiffMMConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.graph = _adjacency(data.likes)
        self.projections = Projections(data, config.width)
        self.importance = nn.Parameter(torch.zeros(len(data.modalities)))
        self.diffusions = [_GraphDiffusion(config, data.items) for _ in data.modalities]
        self.denoisers = nn.ModuleList(self.diffusions)
        self.generated: list[SparseMatrix] = []

    def rewire(self) -> None:
        self.generated = [_adjacency(each.generate(self.data.likes)) for each in self.diffusions]

    def embeddings(self) -> Tensor:
        return self._fused(self._content())

    def loss(self, triples: Triples) -> Tensor:
        config, content, (users, items) = self.config, self._content(), self.sides(self.ids)
        nodes, histories = self._fused(content), self.data.likes.take(triples.distinct[0])
        loss = self.ranking_loss(triples, nodes)
        modalities = zip(self.diffusions, self.generated, content, strict=True)
        for diffusion, graph, features in modalities:
            view = self.propagated(graph @ torch.cat([users, features]))
            agreement = self.agreement_loss(triples, nodes, view, config.temperature)
            denoising = diffusion.loss(histories, features.detach(), items.detach())
            loss = loss + config.contrast_weight * agreement + denoising
        return loss

    def _content(self) -> list[Tensor]:
        return [unit(leaky_relu(items, _LEAK)) for items in self.projections()]

    def _fused(self, content: list[Tensor]) -> Tensor:
        """The aggregation is linear, so the modalities are mixed before it."""
        config, shares = self.config, self.importance.softmax(0)
        users, items = self.sides(self.ids)
        mixed = total([*map(torch.mul, shares, content)] or [items])
        first = self.graph @ torch.cat([users, mixed])
        nodes = first + self.graph @ torch.cat([self.sides(first)[0], items])
        for share, graph in zip(shares, self.generated, strict=True):
            nodes = nodes + config.generated_weight * share * (graph @ self.ids)
        summed = self.propagated(nodes) * (config.layers + 1)
        return summed.add(unit(nodes), alpha=config.residual_weight)


def _adjacency(links: SparseMatrix) -> SparseMatrix:
    graph = bipartite(links)
    return normalised(with_loops(graph, graph.values.new_ones(len(graph))))
