"""The one evaluator: rank the whole catalogue, mask each history, average over users."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import torch
from torch import Tensor

from .errors import DivergedError
from .ranking.top_items import DotProducts, block_rows, top_k
from .sparse import SparseMatrix

Scorer = Callable[[Tensor], Tensor]
"""User indices to a fresh users × items block of scores."""
Metrics = dict[tuple[str, int], float]
ALL, AGAIN, NEW = "all", "again", "new"
"""The parts of the catalogue that are ranked: all of it, a user's earlier likes, and the rest."""
MAIN_METRICS = ("recall", "ndcg")
"""Those that are also kept for each part, user and group."""

# A standard error of about 0.002 at most, and far less between two scorers on the same users.
MOST_CHOOSING_USERS = 50_000
# Fewer do in a large catalogue, where each costs more.
_MOST_CHOOSING_SCORES, _LEAST_CHOOSING_USERS = 10**9, 10_000
_MOST_RATING_USERS = 4000
_SCREEN_ENDS = (256, 1024, 4096, 8192)
_ROUNDING = 1e-4


@dataclass(frozen=True)
class Ranking:
    """A row of items and scores for each user; item -1 pads a list that ran out."""

    users: Tensor
    items: Tensor
    scores: Tensor

    def of(self, users: Tensor) -> "Ranking":
        """Of some of its users. Its own must be ascending."""
        rows = torch.searchsorted(self.users, users)
        return Ranking(users, self.items[rows], self.scores[rows])

    @classmethod
    def joined(cls, blocks: Iterable["Ranking"]) -> "Ranking":
        fields = zip(*((block.users, block.items, block.scores) for block in blocks), strict=True)
        return cls(*map(torch.cat, fields))


def list_metrics(hits: Tensor, wanted: Tensor) -> dict[str, Tensor]:
    """For each list, from which of its places are hits and how many there were to find."""
    hits, k = hits.double(), hits.shape[1]
    reachable = wanted.clamp(max=k)
    ranks = torch.arange(1, k + 1, device=hits.device, dtype=torch.double)
    gains = 1 / (ranks + 1).log2()
    found = hits.sum(1)
    return {
        "recall": found / wanted,
        "ndcg": hits @ gains / gains.cumsum(0)[reachable - 1],
        "hit_rate": (found > 0).double(),
        "map": (hits * hits.cumsum(1) / ranks).sum(1) / reachable,
        "mrr": (hits / ranks).amax(1),
        "precision": found / k,
    }


def evenly_spaced(rows: Tensor, most: int) -> Tensor:
    return rows if len(rows) <= most else rows[torch.arange(most) * len(rows) // most]


def _rows_of(scores: Tensor, users: Tensor, asked: Tensor) -> Tensor:
    """A copy, which may be overwritten. `users` are those of `scores`, ascending."""
    return scores[torch.searchsorted(users, asked)]


def _only_at(entries: SparseMatrix, score: Scorer, users: Tensor) -> Tensor:
    scores, kept = score(users), entries.take(users)
    cells = kept.rows, kept.columns
    return torch.full_like(scores, -torch.inf).index_put_(cells, scores[cells])


@dataclass(frozen=True)
class HeldOutRatings:
    ratings: SparseMatrix
    limits: tuple[float, float]
    """Predictions are cut to the scale."""

    def rmse(self, score: Scorer, most_users: int | None = None) -> float:
        users, errors = self.ratings.lengths.nonzero().flatten(), []
        users = users[:: math.ceil(len(users) / (most_users or len(users)))]
        for block in users.split(block_rows(self.ratings.width, users.device)):
            rated = self.ratings.take(block)
            predicted = score(block)[rated.rows, rated.columns].clamp(*self.limits)
            errors.append(predicted - rated.values)
        rmse = torch.cat(errors).double().square().mean().sqrt().item()
        if not math.isfinite(rmse):
            raise DivergedError("The model's ratings are not finite. Lower learning_rate.")
        return rmse


@dataclass(frozen=True)
class Evaluator:
    """Evaluates a scorer against one held-out split."""

    targets: SparseMatrix
    """Users × items: the held-out positive rows."""
    seen: SparseMatrix
    """Users × items: the histories, which are masked."""
    catalogue: Tensor
    """Marks the items that are ranked: those in any split."""
    objective: tuple[str, int] = ("recall", 20)
    rated: HeldOutRatings | None = None
    """For a model whose scores are ratings. Choices are then made on minus their RMSE."""
    earlier: SparseMatrix | None = None
    """Where repeats count, users × items: the histories' likes, which are then not in `seen`."""

    @property
    def objective_name(self) -> str:
        return "minus RMSE" if self.rated else "{}@{}".format(*self.objective)

    @cached_property
    def users(self) -> Tensor:
        return self.targets.lengths.nonzero().flatten()

    @cached_property
    def histories(self) -> SparseMatrix:
        """Users × items: all that each user has had, masked or not."""
        return self.seen if self.earlier is None else self.seen + self.earlier

    def sampled(self, most_users: int | None = None) -> "Evaluator":
        """Of evenly spaced users, for choices that are made again and again."""
        affordable = max(_MOST_CHOOSING_SCORES // self.targets.width, _LEAST_CHOOSING_USERS)
        most_users = most_users or min(affordable, MOST_CHOOSING_USERS)
        if len(self.users) <= most_users:
            return self
        kept = evenly_spaced(self.users, most_users)
        return replace(self, targets=self.targets.keep(torch.isin(self.targets.rows, kept)))

    def rank(self, score: Scorer, k: int, users: Tensor | None = None) -> Ranking:
        users = self.users if users is None else users
        items, scores = top_k(score, users, k, self.seen, self.catalogue)
        if not scores[items >= 0].isfinite().all():
            raise DivergedError("The model's scores are not finite. Lower learning_rate.")
        return Ranking(users, items, scores)

    @torch.no_grad()
    def rank_parts(self, score: Scorer, k: int, users: Tensor | None = None) -> dict[str, Ranking]:
        """`ALL`, and where repeats count `AGAIN` and `NEW`. Each user is scored only once."""
        users = self.users if users is None else users
        if self.earlier is None:
            return {ALL: self.rank(score, k, users)}
        without_earlier = replace(self, seen=self.histories)
        blocks: dict[str, list[Ranking]] = {ALL: [], AGAIN: [], NEW: []}
        for block in users.split(block_rows(self.targets.width, users.device)):
            scored = partial(_rows_of, score(block), block)
            blocks[ALL].append(self.rank(scored, k, block))
            blocks[AGAIN].append(self.rank(partial(_only_at, self.earlier, scored), k, block))
            blocks[NEW].append(without_earlier.rank(scored, k, block))
        return {part: Ranking.joined(rankings) for part, rankings in blocks.items()}

    def per_user(self, ranking: Ranking, k: int) -> dict[str, Tensor]:
        """Each user's value of every metric that is a mean over users."""
        hits = self.hits(ranking.users, ranking.items[:, :k])
        return list_metrics(hits, self.targets.lengths[ranking.users])

    def scores(self, score: Scorer) -> Tensor:
        """Each user's value of the `objective`."""
        metric, k = self.objective
        return self.per_user(self.rank(score, k), k)[metric]

    def metrics(self, ranking: Ranking, cutoffs: Iterable[int]) -> Metrics:
        metrics: Metrics = {}
        for k in cutoffs:
            for name, values in self.per_user(ranking, k).items():
                metrics[name, k] = values.mean().item()
            shown = ranking.items[:, :k].unique()
            metrics["coverage", k] = int((shown >= 0).sum()) / int(self.catalogue.sum())
        return metrics

    def metrics_of_parts(self, rankings: Mapping[str, Ranking], cutoffs: Sequence[int]) -> Metrics:
        """From `rank_parts` of at least its users. A part in which nobody has a target has none."""
        metrics = self.metrics(rankings[ALL].of(self.users), cutoffs)
        if self.earlier is None:
            return metrics
        is_repeat = self.earlier.has(self.targets.rows, self.targets.columns)
        for part, marks in ((AGAIN, is_repeat), (NEW, ~is_repeat)):
            if marks.any():
                within = replace(self, targets=self.targets.keep(marks))
                found = within.metrics(rankings[part].of(within.users), cutoffs)
                metrics |= {(f"{m}_{part}", k): found[m, k] for m, k in found if m in MAIN_METRICS}
        return metrics

    def measure(self, score: Scorer, ranking: Ranking | None = None) -> float:
        """The one metric that choices are made on. A `ranking` at hand saves making one."""
        if self.rated:
            return -self.rated.rmse(score, _MOST_RATING_USERS)
        metric, k = self.objective
        if not ranking:
            users = self._hopeful(score, k) if isinstance(score, DotProducts) else self.users
            ranking = self.rank(score, k, users)
        # An exact sum, which the zeros of the users left out cannot move.
        return math.fsum(self.per_user(ranking, k)[metric].tolist()) / len(self.users)

    @torch.no_grad()
    def _hopeful(self, score: DotProducts[Tensor], k: int) -> Tensor:
        """All users but those, usually most, for whom k popular items beat every target."""
        hopeful = []
        for users in self.users.split(block_rows(_SCREEN_ENDS[1], self.users.device)):
            queries, targets = score.queries(users), self.targets.take(users)
            wanted = score.at(queries, targets).values
            bar = wanted.new_zeros(len(users))
            bar.scatter_reduce_(0, targets.rows, wanted, "amax", include_self=False)
            bar += _ROUNDING * (1 + bar.abs())
            # Any item of a user's history may be among those ahead, and is not ranked.
            room = (k + self.seen.lengths[users]).float()
            for items in self._screens:
                scores = torch.addmm(score.bias[items], queries, score.items[items].T)
                room -= scores.gt_(bar.unsqueeze(1)).sum(1)
                users, queries, bar, room = (each[room > 0] for each in (users, queries, bar, room))
            hopeful.append(users)
        return torch.cat(hopeful)

    @cached_property
    def _screens(self) -> list[Tensor]:
        """The most popular third of the catalogue, in parts that grow."""
        popular = self.seen.column_counts.argsort(descending=True, stable=True)
        popular = popular[self.catalogue[popular]]
        parts = popular[: min(len(popular) // 3, _SCREEN_ENDS[-1])].tensor_split(_SCREEN_ENDS)
        return list(filter(len, parts))

    def hits(self, users: Tensor, items: Tensor) -> Tensor:
        """Which of each user's row of `items` are that user's targets."""
        return self.targets.has(users.unsqueeze(1), items) & (items >= 0)
