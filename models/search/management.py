"""Model management (DDM-AEDA, section 3.5): watch the answers, and update a user's model."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from winnowrec.models.recommenders.base import Taste
from winnowrec.models.sparse import SparseMatrix

from .companions import Companions
from .search_settings import SearchSettings

# A round's answers weigh this much of the next round's, in the accuracy and the rate of likes.
_MEMORY = 0.5
_RIDGE = 1.0


class Updater:
    """Spreads what was surprising in a round's answers over the catalogue. Searches share it."""

    def __init__(self, taste: Taste, seen: SparseMatrix, settings: SearchSettings) -> None:
        self.settings, self.like_level = settings, taste.like_level
        self.items = normalize(taste.genotypes - taste.genotypes.mean(0))
        self.companions = Companions(seen)

    def __call__(self, items: Tensor, surprise: Tensor) -> Tensor:
        """From users × shown to users × items. A surprise of 0 stands for no answer."""
        counted = surprise != 0
        shown = self.items[items] * counted.unsqueeze(2)
        # Ridge regression of the surprises on the shown items' genotypes, in its dual form.
        ridge = _RIDGE * torch.eye(items.shape[1], device=items.device)
        step = shown.mT @ torch.linalg.solve(shown @ shown.mT + ridge, surprise.unsqueeze(2))
        change: Tensor = self.settings.update_step * step.squeeze(2) @ self.items.T
        if self.settings.companion_step and counted.any():
            distinct, places = items[counted].unique(return_inverse=True)
            shape, owners = (len(items), len(distinct)), counted.nonzero()[:, 0]
            weights = SparseMatrix.from_entries(owners, places, shape, surprise[counted])
            change += weights.scaled(self.settings.companion_step) @ self.companions(distinct)
        return change


class Management:
    """A user's own model is the shared one plus `corrections`."""

    def __init__(self, updater: Updater, users: int) -> None:
        self.updater = updater
        self.corrections = updater.items.new_zeros(users, len(updater.items))
        self.answers, self.right, self.likes = updater.items.new_zeros(3, users)
        self.updates = torch.zeros_like(self.answers)
        """How often each user's model has been updated."""

    def observe(self, items: Tensor, liked: Tensor, answered: Tensor, fitness: Tensor) -> None:
        """The first three are users × shown; `fitness` is what the items were chosen by."""
        predicted = fitness.gather(1, items) >= self.updater.like_level
        earlier_rate = self.likes / self.answers.clamp(min=1)
        self.answers = _MEMORY * self.answers + answered.sum(1)
        self.right = _MEMORY * self.right + (answered & (predicted == liked)).sum(1)
        self.likes = _MEMORY * self.likes + (answered & liked).sum(1)
        threshold = self.updater.settings.accuracy_threshold
        fires = answered.any(1) & (self.right < threshold * self.answers)
        self.updates += fires
        # A miss says little where most items are missed, and much after a run of likes.
        expected = earlier_rate.maximum((self.likes + 0.5) / (self.answers + 1)).unsqueeze(1)
        surprise = (liked.float() - expected) * (answered & fires.unsqueeze(1))
        spread = (fitness - self.corrections).std(1, keepdim=True)
        self.corrections += spread * self.updater(items, surprise)
