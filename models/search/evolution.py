"""The adaptive estimation of distribution algorithm (DDM-AEDA, section 3.4)."""

from collections import deque

import torch
from torch import Tensor

from ..data import TrainingData
from ..histories import Histories
from ..recommenders.base import Taste
from .distribution import best, draw, match, ratios, standardised
from .settings import SearchSettings


class Evolution:
    """A population of real items for each user, which breeds each round's candidates."""

    def __init__(
        self, taste: Taste, data: TrainingData, settings: SearchSettings, random: torch.Generator
    ) -> None:
        self.taste, self.data, self.settings, self.random = taste, data, settings, random
        self.items = standardised(taste.genotypes)
        self.size = min(settings.population, data.items)
        self.archive: deque[Tensor] = deque(maxlen=settings.archive if settings.adaptive else 0)
        self.generation = 0
        self.survivors: Tensor | None = None

    def candidates(self, histories: Histories, fitness: Tensor, available: Tensor) -> Tensor:
        """Marks s_u: the offspring of this round, and what survives unshown from earlier ones."""
        liked = self._latest_likes(histories)
        if self.survivors is None:
            self.survivors = self._from_neighbours(histories, available)
        for _ in range(self.settings.generations):
            population = self._population(liked, self.survivors & available, fitness, available)
            offspring = match(self._breed(histories, population), self.items, available)
            self.survivors = (marked(population, fitness) | marked(offspring, fitness)) & available
        return self.survivors

    def _population(
        self, liked: Tensor, survivors: Tensor, fitness: Tensor, available: Tensor
    ) -> Tensor:
        """Fittest first: the dominant group P_a, the best survivors, then the best of the rest."""
        span = fitness.amax(1, keepdim=True) - fitness.amin(1, keepdim=True) + 1
        chosen = best(fitness + span * (3 * liked + survivors + available), self.size)
        return chosen.gather(1, fitness.gather(1, chosen).argsort(dim=1, descending=True))

    def _breed(self, histories: Histories, population: Tensor) -> Tensor:
        settings = self.settings
        spent = self.generation / (settings.rounds * settings.generations)
        selected, informing = (max(1, round(r * self.size)) for r in ratios(settings, spent))
        reconstructed = self.taste.reconstruct(histories, population[:, :informing])  # Eq. 13
        history = torch.cat([*self.archive, reconstructed], dim=1)
        self.archive.append(reconstructed)
        self.generation += 1
        return draw(reconstructed[:, :selected], history, self.size, self.random)

    def _latest_likes(self, histories: Histories) -> Tensor:
        likes = histories.signs.keep(histories.favoured(self.data.like_threshold))
        return likes.keep(likes.lengths[likes.rows] - likes.places <= self.size // 2).dense() > 0

    def _from_neighbours(self, histories: Histories, available: Tensor) -> Tensor:
        """Marks the items that a user's neighbours like most, weighing each by similarity."""
        neighbours, theirs = (
            histories.neighbours,
            self.data.histories.take(histories.neighbours.columns),
        )
        liked = theirs.signs.keep(theirs.favoured(self.data.like_threshold))
        votes = torch.zeros_like(available, dtype=torch.float).index_put_(
            (neighbours.rows[liked.rows], liked.columns),
            neighbours.values[liked.rows],
            accumulate=True,
        )
        votes.masked_fill_((votes == 0) | ~available, -torch.inf)
        return marked(best(votes, self.size // 2), votes)


def marked(items: Tensor, like: Tensor) -> Tensor:
    """A mask of the shape of `like` that marks each row's `items`, but for -1."""
    mask = like.new_zeros(len(like), like.shape[1] + 1, dtype=torch.bool)
    return mask.scatter_(1, items + 1, True)[:, 1:]
