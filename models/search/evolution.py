"""The adaptive estimation of distribution algorithm (DDM-AEDA, section 3.4)."""

from collections import deque
from typing import Any

import torch
from torch import Tensor

from winnowrec.models.histories import Histories
from winnowrec.models.recommenders.base import Recommender, Taste

from .distribution import best, draw, match, ratios, standardised
from .search_settings import SearchSettings

_EVERYONES_VOTE = 1.0
"""What being the most liked item of all counts for, beside a neighbour's similarity."""


class Breeder:
    """What all of a model's evolutions share."""

    def __init__(self, taste: Taste, model: Recommender[Any], settings: SearchSettings) -> None:
        self.taste, self.data, self.settings = taste, model.data, settings
        self.items = standardised(taste.genotypes)
        self.size = min(settings.population, model.data.items)
        self.rates = model.predicts_ratings
        self.likes = model.data.histories.favourites(model.data.like_threshold)

    def seeds(self, histories: Histories, fitness: Tensor) -> Tensor:
        """Scores of the items that a first population takes beside the user's own likes.

        A rating says how well an item would be liked, not whether it would be picked. So a rating
        model starts from the likes of the user's neighbours, and then from everyone's.
        """
        if not self.rates:
            return fitness
        neighbours, counts = histories.neighbours, self.likes.column_counts
        liked = self.likes.take(neighbours.columns)
        votes = (_EVERYONES_VOTE * counts / counts.max().clamp(min=1)).repeat(len(histories), 1)
        cells = neighbours.rows[liked.rows], liked.columns
        return votes.index_put_(cells, neighbours.values[liked.rows], accumulate=True)


class Evolution:
    """A population of real items for each user, which breeds each round's candidates."""

    def __init__(self, breeder: Breeder, random: torch.Generator) -> None:
        self.breeder, self.random = breeder, random
        self.settings, self.size = breeder.settings, breeder.size
        kept = self.settings.archive if self.settings.adaptive else 0
        self.archive: deque[Tensor] = deque(maxlen=kept)
        self.generation = 0
        self.survivors: Tensor | None = None

    def candidates(self, histories: Histories, fitness: Tensor, available: Tensor) -> Tensor:
        """Marks s_u: the offspring of this round, and what survives unshown from earlier ones."""
        likes = histories.favourites(self.breeder.data.like_threshold)
        liked = likes.last(self.size // 2).dense() > 0
        if self.survivors is None:
            seeds = self.breeder.seeds(histories, fitness).masked_fill(~available, -torch.inf)
            self.survivors = marked(best(seeds, self.size), fitness)
        for _ in range(self.settings.generations):
            population = self._population(liked, self.survivors & available, fitness, available)
            offspring = match(self._breed(histories, population), self.breeder.items, available)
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
        settings, taste = self.settings, self.breeder.taste
        spent = self.generation / (settings.rounds * settings.generations)
        selected, informing = (max(1, round(r * self.size)) for r in ratios(settings, spent))
        reconstructed = taste.reconstruct(histories, population[:, :informing])  # Eq. 13
        history = torch.cat([*self.archive, reconstructed], dim=1)
        self.archive.append(reconstructed)
        self.generation += 1
        return draw(reconstructed[:, :selected], history, self.size, self.random)


def marked(items: Tensor, like: Tensor) -> Tensor:
    """A mask of the shape of `like` that marks each row's `items`, but for -1."""
    mask = like.new_zeros(len(like), like.shape[1] + 1, dtype=torch.bool)
    return mask.scatter_(1, items + 1, True)[:, 1:]
