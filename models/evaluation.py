"""The one evaluator: rank the whole catalogue, mask training items, average over users."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from .errors import DivergedError
from .ranking import top_k
from .sparse import SparseMatrix

Scorer = Callable[[Tensor], Tensor]
"""User indices to a fresh users × items block of scores."""
Metrics = dict[tuple[str, int], float]


@dataclass(frozen=True)
class Ranking:
    """A row of items and scores for each user; item -1 pads a list that ran out."""

    users: Tensor
    items: Tensor
    scores: Tensor


@dataclass(frozen=True)
class Evaluator:
    """Judges a scorer against one held-out split."""

    targets: SparseMatrix
    """Users × items: the held-out positive rows."""
    seen: SparseMatrix
    """Users × items: the training rows."""
    catalogue: Tensor
    """Marks the items that are ranked: those in any split."""
    objective: tuple[str, int] = ("recall", 20)

    @cached_property
    def users(self) -> Tensor:
        return self.targets.lengths.nonzero().flatten()

    def rank(self, score: Scorer, k: int) -> Ranking:
        items, scores = top_k(score, self.users, k, self.seen, self.catalogue)
        if not scores[items >= 0].isfinite().all():
            raise DivergedError("The model's scores are not finite. Lower learning_rate.")
        return Ranking(self.users, items, scores)

    def per_user(self, ranking: Ranking, k: int) -> dict[str, Tensor]:
        """Each user's value of every metric that is a mean over users."""
        hits = self.hits(ranking.users, ranking.items[:, :k]).double()
        wanted = self.targets.lengths[ranking.users]
        reachable = wanted.clamp(max=k)
        ranks = torch.arange(1, k + 1, device=hits.device, dtype=torch.double)
        gains = 1 / (ranks + 1).log2()
        found = hits.sum(1)
        return {
            "recall": found / wanted,
            "ndcg": hits @ gains / gains.cumsum(0)[reachable - 1],
            "hit_rate": (found > 0).double(),
            "map": (hits * hits.cumsum(1) / ranks).sum(1) / reachable,
            "precision": found / k,
        }

    def metrics(self, ranking: Ranking, cutoffs: Iterable[int]) -> Metrics:
        metrics: Metrics = {}
        for k in cutoffs:
            for name, values in self.per_user(ranking, k).items():
                metrics[name, k] = values.mean().item()
            shown = ranking.items[:, :k].unique()
            metrics["coverage", k] = int((shown >= 0).sum()) / int(self.catalogue.sum())
        return metrics

    def measure(self, score: Scorer) -> float:
        """The one figure that choices are made on."""
        return self.score(self.rank(score, self.objective[1]))

    def score(self, ranking: Ranking) -> float:
        metric, k = self.objective
        return self.per_user(ranking, k)[metric].mean().item()

    def hits(self, users: Tensor, items: Tensor) -> Tensor:
        """Which of each user's row of `items` are that user's targets."""
        return self.targets.has(users.unsqueeze(1), items) & (items >= 0)
