"""Model management (DDM-AEDA, section 3.5): watch the answers, and update a user's model."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..recommenders.base import Taste
from .settings import SearchSettings

# A round's answers weigh this much of the next round's, in the accuracy and the rate of likes.
_MEMORY = 0.5
_RIDGE = 1.0


class Management:
    """A user's own model is the shared one plus a linear term in the genotype."""

    def __init__(self, taste: Taste, settings: SearchSettings, users: int) -> None:
        self.settings, self.like_level = settings, taste.like_level
        self.items = normalize(taste.genotypes - taste.genotypes.mean(0))
        self.offsets = self.items.new_zeros(users, self.items.shape[1])
        self.answers, self.right, self.likes = self.items.new_zeros(3, users)
        self.updates = torch.zeros_like(self.answers)
        """How often each user's model has been updated."""

    def corrected(self, fitness: Tensor) -> Tensor:
        return fitness.addmm(self.offsets, self.items.T)

    def observe(self, items: Tensor, liked: Tensor, answered: Tensor, fitness: Tensor) -> None:
        """The first three are users × shown; `fitness` is what the items were chosen by."""
        predicted = fitness.gather(1, items) >= self.like_level
        self.answers = _MEMORY * self.answers + answered.sum(1)
        self.right = _MEMORY * self.right + (answered & (predicted == liked)).sum(1)
        self.likes = _MEMORY * self.likes + (answered & liked).sum(1)
        fires = answered.any(1) & (self.right < self.settings.accuracy_threshold * self.answers)
        self.updates += fires
        expected = ((self.likes + 0.5) / (self.answers + 1)).unsqueeze(1)
        weights = (answered & fires.unsqueeze(1)).unsqueeze(2)
        shown, surprise = self.items[items] * weights, (liked.float() - expected).unsqueeze(2)
        # Ridge regression of the surprises on the shown items, in its dual form.
        ridge = _RIDGE * torch.eye(items.shape[1], device=items.device)
        step = shown.mT @ torch.linalg.solve(shown @ shown.mT + ridge, surprise * weights)
        self.offsets += self.settings.update_step * fitness.std(1, keepdim=True) * step.squeeze(2)
