"""The diffusion preference model of DDM-AEDA: "Denoising Diffusion Model-Driven Adaptive
Estimation of Distribution Algorithm Integrating Multi-Modal Data". docs/search.md maps it.
"""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from winnowrec.models.data import TrainingData
from winnowrec.models.diffusion import Diffusion

from .surrogate import RatingSurrogate, SurrogateConfig

_HIDDEN_WIDTH = 64


class PreferenceDenoiserConfig(SurrogateConfig):
    steps: PositiveInt = 3
    """K, the number of diffusion steps."""


class PreferenceDenoiser(RatingSurrogate[PreferenceDenoiserConfig]):
    config_type = PreferenceDenoiserConfig

    def __init__(self, config: PreferenceDenoiserConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        width = self.genotype.width
        self.diffusion = Diffusion(config.steps)
        self.condition = nn.Linear(width, _HIDDEN_WIDTH, bias=False)
        self.hidden = nn.Linear(width, _HIDDEN_WIDTH, bias=False)
        self.step_bias = nn.Parameter(torch.zeros(config.steps, _HIDDEN_WIDTH))
        self.output = nn.Linear(_HIDDEN_WIDTH, width)

    def predict(self, noisy: Tensor, step: int, condition: Tensor) -> Tensor:
        """x̂_0, through Eq. 13's output layer."""
        hidden = (self.hidden(noisy) + condition + self.step_bias[step - 1]).relu()
        return torch.tanh(noisy + self.output(hidden))

    def reconstruct(self, genotypes: Tensor, context: Tensor) -> Tensor:
        """Eq. 7-9."""
        condition = self.condition(context)
        return self.diffusion.reconstruct(genotypes, lambda x, k: self.predict(x, k, condition))

    def training_pass(self, genotypes: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        """Eq. 6 to one random step. Each term of Eq. 10 is a multiple of the squared error."""
        step = self.diffusion.random_step()
        noisy = self.diffusion.noised(genotypes, step, torch.randn_like(genotypes))
        predicted = self.predict(noisy, step, self.condition(context))
        # With a gradient through the target, the projections would shrink to make the error small.
        return predicted, (predicted - genotypes.detach()).square().sum() / max(len(predicted), 1)
