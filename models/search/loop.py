"""The rounds of a search (DDM-AEDA, section 3.6), for one person or a batch of simulated ones."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from winnowrec.models.histories import Histories
from winnowrec.models.ranking.list_builder import ListBuilder
from winnowrec.models.recommenders import base
from winnowrec.models.sparse import SparseMatrix

from .distribution import best
from .evolution import Breeder, Evolution, marked
from .management import Management, Updater
from .methods import Strategy
from .search_settings import SearchSettings

_HINT_WEIGHT = 3.0
"""A deviation of likeness to the query counts as this many of the model's scores."""
_LEAST_SPREAD = 1e-3


@dataclass(frozen=True)
class Searcher:
    """A trained model and a way to use it. What all its searches share is computed once."""

    model: base.Recommender[Any]
    strategy: Strategy
    settings: SearchSettings

    @cached_property
    def taste(self) -> base.Taste | None:
        learns = self.strategy in (Strategy.MANAGED, Strategy.EDA)
        model = self.model
        return model.taste() if learns and isinstance(model, base.SearchableRecommender) else None

    @cached_property
    def updater(self) -> Updater | None:
        if not self.taste or not self.settings.managed:
            return None
        return Updater(self.taste, self.model.data.seen, self.settings)

    @cached_property
    def breeder(self) -> Breeder | None:
        if not self.taste or self.strategy is not Strategy.EDA:
            return None
        return Breeder(self.taste, self.model, self.settings)

    def fitness(self, users: Tensor | None) -> base.HistoryScorer:
        """A model with per-user parameters needs `users`, and ignores the histories."""
        if users is None:
            self._builder.require_baskets()

        def score(histories: Histories) -> Tensor:
            rows = torch.arange(len(histories), device=self.model.data.device)
            return self._builder.scorer(histories, rows if users is None else users)(rows)

        return score

    @cached_property
    def _builder(self) -> ListBuilder:
        return ListBuilder(self.model)


class Search:
    """Sees the histories that it starts from and the answers to what it shows, and nothing else."""

    @torch.no_grad()
    def __init__(
        self,
        searcher: Searcher,
        histories: Histories,
        pool: Tensor,
        seed: int,
        users: Tensor | None = None,
        hint: Tensor | None = None,
    ) -> None:
        """`pool` marks what may be shown, to all or to each user; `hint` scores a typed query."""
        self.strategy, self.settings = searcher.strategy, searcher.settings
        self.histories, self._hint = histories, hint
        self._likes_found = torch.zeros(len(histories), 1, device=pool.device)
        self.available = pool.expand(len(histories), -1).clone()
        self.available[histories.signs.rows, histories.signs.columns] = False
        random = torch.Generator().manual_seed(seed)
        updater, breeder = searcher.updater, searcher.breeder
        self.management = Management(updater, len(histories)) if updater else None
        self.evolution = Evolution(breeder, random) if breeder else None
        self._score = searcher.fitness(users)
        if self.strategy is Strategy.RANDOM:
            self.fitness = torch.rand(self.available.shape, generator=random).to(pool.device)
        else:
            self.fitness = self._hinted(self._score(histories))

    @torch.no_grad()
    def propose(self) -> Tensor:
        """Users × shown, best first; -1 where the pool has run out."""
        scores = self.fitness.masked_fill(~self.available, -torch.inf)
        if self.evolution:
            bred = self.evolution.candidates(self.histories, self.fitness, self.available)
            scores += bred * (self.fitness.max() - self.fitness.min() + 1)  # elite selection
        return best(scores, self.settings.shown)

    @torch.no_grad()
    def answer(self, items: Tensor, liked: Tensor, answered: Tensor | None = None) -> None:
        """End a round. Each is users × shown; an item that is not `answered` was only seen."""
        self.available &= ~marked(items, self.available)
        if self.strategy in (Strategy.RANDOM, Strategy.STATIC):
            return
        answered = items >= 0 if answered is None else answered
        if self.management:
            self.management.observe(items.clamp(min=0), liked, answered, self.fitness)
        # Worst first, so that the answer at the top of the list counts as the latest.
        items, liked, answered = (part.flip(1) for part in (items, liked, answered))
        owners, shape = answered.nonzero()[:, 0], (len(items), self.available.shape[1])
        signs = SparseMatrix.from_entries(owners, items[answered], shape, liked[answered].float())
        self.histories = self.histories.followed_by(signs)
        self._likes_found += (liked & answered).sum(1, keepdim=True)
        self.fitness = self._hinted(self._score(self.histories))
        if self.management:
            self.fitness += self.management.corrections

    def _hinted(self, fitness: Tensor) -> Tensor:
        """A query leads at first, and yields as the likes come to say more."""
        if self._hint is None:
            return fitness
        standard = (self._hint - self._hint.mean()) / self._hint.std().clamp(min=_LEAST_SPREAD)
        spread = fitness.std(1, keepdim=True).clamp(min=_LEAST_SPREAD)
        return fitness + _HINT_WEIGHT * spread * standard / (1 + self._likes_found).sqrt()
