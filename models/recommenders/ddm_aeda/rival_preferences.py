"""The preference models of the three searches that DDM-AEDA is compared with.

These are reconstructions from their names, MLP-IEDA, RBM-MSH-IEDA and DSVAE-IEDA. They share its
genotype, biases, neighbours and loop, so that only the preference model differs.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, softplus

from winnowrec.models.data import TrainingData
from winnowrec.models.histories import Histories

from .surrogate import RatingSurrogate, SurrogateConfig

_HIDDEN_WIDTH = 64
_MLP_WIDTH, _MLP_BLOCK = 32, 1 << 22
_LATENT_WIDTH, _KL_WEIGHT, _SPARSITY_WEIGHT = 32, 0.01, 0.01
_VISIBLE_DEVIATION = 0.1


class MlpPreference(RatingSurrogate[SurrogateConfig]):
    """A perceptron rates an item beside the user's mean like. It reconstructs nothing."""

    def __init__(self, config: SurrogateConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.user_layer = nn.Linear(self.genotype.width, _MLP_WIDTH)
        self.item_layer = nn.Linear(self.genotype.width, _MLP_WIDTH, bias=False)
        self.output = nn.Linear(_MLP_WIDTH, 1, bias=False)

    def reconstruct(self, genotypes: Tensor, context: Tensor) -> Tensor:
        return genotypes

    def training_pass(self, genotypes: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        return genotypes, genotypes.new_zeros(())

    def affinity(self, users: Tensor, genotypes: Tensor) -> Tensor:
        return self._rate(self.user_layer(users) + self.item_layer(genotypes))

    def all_affinities(self, users: Tensor, genotypes: Tensor) -> Tensor:
        items = self.item_layer(genotypes)
        blocks = self.user_layer(users).unsqueeze(1).split(1 + _MLP_BLOCK // items.numel())
        return torch.cat([self._rate(block + items) for block in blocks])

    def _rate(self, hidden: Tensor) -> Tensor:
        return hidden.relu_() @ self.output.weight[0]


class RbmPreference(RatingSurrogate[SurrogateConfig]):
    """A Gaussian-Bernoulli machine, conditioned on the user, learnt by contrastive divergence."""

    def __init__(self, config: SurrogateConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        width = self.genotype.width
        self.coupling = nn.Linear(width, _HIDDEN_WIDTH, bias=False)
        self.condition = nn.Linear(width, _HIDDEN_WIDTH)
        self.visible_bias = nn.Parameter(torch.zeros(width))

    def reconstruct(self, genotypes: Tensor, context: Tensor) -> Tensor:
        return self._visible(self._field(genotypes, context).sigmoid())

    def training_pass(self, genotypes: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        real, given = genotypes.detach(), context.detach()
        with torch.no_grad():
            hidden = self._field(real, given).sigmoid().bernoulli()
            drawn = self._visible(hidden) + _VISIBLE_DEVIATION * torch.randn_like(real)
        gap = self._free_energy(real, given) - self._free_energy(drawn, given)
        return self.reconstruct(genotypes, context), _VISIBLE_DEVIATION**2 * gap / max(len(real), 1)

    def _field(self, visible: Tensor, context: Tensor) -> Tensor:
        field: Tensor = self.coupling(visible) / _VISIBLE_DEVIATION + self.condition(context)
        return field

    def _visible(self, hidden: Tensor) -> Tensor:
        return linear(hidden, _VISIBLE_DEVIATION * self.coupling.weight.T, self.visible_bias)

    def _free_energy(self, visible: Tensor, context: Tensor) -> Tensor:
        distance = ((visible - self.visible_bias) / _VISIBLE_DEVIATION).square().sum() / 2
        return distance - softplus(self._field(visible, context)).sum()


class _SparseVae(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.encoder = nn.Sequential(
            nn.Linear(2 * width, _HIDDEN_WIDTH),
            nn.ReLU(),
            nn.Linear(_HIDDEN_WIDTH, 2 * _LATENT_WIDTH),
        )
        self.decoder = nn.Linear(_LATENT_WIDTH, width)

    def forward(self, genotypes: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_variance = self.encoder(torch.cat([genotypes, context], dim=1)).chunk(2, dim=1)
        noise = (log_variance / 2).exp() * torch.randn_like(mean) if self.training else 0
        decoded = self.decoder(mean + noise)
        divergence = (mean.square() + log_variance.exp() - log_variance - 1).sum() / 2
        loss = (decoded - genotypes.detach()).square().sum() + _KL_WEIGHT * divergence
        return decoded, (loss + _SPARSITY_WEIGHT * mean.abs().sum()) / max(len(mean), 1)


class DsvaePreference(RatingSurrogate[SurrogateConfig]):
    """Two sparse autoencoders: a user is the pool of the likes less that of the dislikes."""

    def __init__(self, config: SurrogateConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.of_likes, self.of_dislikes = (_SparseVae(self.genotype.width) for _ in range(2))

    def reconstruct(self, genotypes: Tensor, context: Tensor) -> Tensor:
        return self.training_pass(genotypes, context)[0]

    def training_pass(self, genotypes: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        return self.of_likes.forward(genotypes, context)

    def user_vectors(self, histories: Histories, genotypes: Tensor) -> tuple[Tensor, Tensor]:
        liking, loss = super().user_vectors(histories, genotypes)
        disliked = self.latest(histories, ~histories.favoured(self.data.like_threshold))
        vectors, other_loss = self.of_dislikes(*self.with_context(disliked, genotypes))
        return liking - self.pooled(disliked, vectors), loss + other_loss
