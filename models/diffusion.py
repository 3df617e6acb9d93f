"""Gaussian diffusion (Ho et al., 2020) for a network that predicts the clean sample."""

import math
from collections.abc import Callable
from itertools import accumulate
from operator import mul

import torch
from torch import Tensor


class Diffusion:
    """A linear noise schedule over steps 1 to `steps`; step 0 is the clean sample."""

    def __init__(self, steps: int, first_beta: float = 1e-4, last_beta: float = 0.02) -> None:
        betas = torch.linspace(first_beta, last_beta, steps, dtype=torch.double)
        self.steps, self.betas = steps, [0.0, *betas.tolist()]
        self.alpha_bars: list[float] = list(accumulate((1 - beta for beta in self.betas), mul))

    def random_step(self) -> int:
        return int(torch.randint(1, self.steps + 1, ()))

    def noised(self, clean: Tensor, step: int, noise: Tensor) -> Tensor:
        """A draw from q(x_t | x_0), given standard normal `noise`."""
        kept = self.alpha_bars[step]
        return torch.add(math.sqrt(kept) * clean, noise, alpha=math.sqrt(1 - kept))

    def posterior(self, noisy: Tensor, clean: Tensor, step: int) -> tuple[Tensor, float]:
        """The mean and variance of q(x_t-1 | x_t, x_0)."""
        beta, kept, kept_before = self.betas[step], self.alpha_bars[step], self.alpha_bars[step - 1]
        clean_share = math.sqrt(kept_before) * beta / (1 - kept)
        noisy_share = math.sqrt(1 - beta) * (1 - kept_before) / (1 - kept)
        mean = torch.add(clean_share * clean, noisy, alpha=noisy_share)
        return mean, beta * (1 - kept_before) / (1 - kept)

    def reconstruct(
        self, clean: Tensor, predict: Callable[[Tensor, int], Tensor], until: int = 0
    ) -> Tensor:
        """Noise to the last step and walk back, taking each mean so that the result repeats."""
        sample = self.noised(clean, self.steps, torch.zeros_like(clean))
        for step in range(self.steps, until, -1):
            sample, _ = self.posterior(sample, predict(sample, step), step)
        return sample
