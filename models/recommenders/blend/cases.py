"""What the ranker learns from, and its loss."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from winnowrec.models.events import Floats, Integers, Marks

from .candidates import FIRST_SCORE, Candidates

FOLDS = 2
_ODD_MULTIPLIER = 2_654_435_761
_SAMPLED_MISSES, _MORE_MISSES_A_HIT = 36, 4


def folds_of(users: Integers) -> Integers:
    """Scrambled, since validation may be of every second user."""
    mixed = users * _ODD_MULTIPLIER % (1 << 31)
    return np.asarray(((mixed ^ (mixed >> 15)) * _ODD_MULTIPLIER >> 24) % FOLDS)


@dataclass(frozen=True)
class Cases:
    """Shortlists that hold a target, one after another: their hits, and some of their misses."""

    features: Floats
    is_hit: Marks
    offsets: Floats
    """The score so far, less the log of the chance of being in the sample."""
    sizes: Integers
    weights: Floats
    """For each list: what one of its hits counts."""

    @classmethod
    def by_fold(
        cls,
        candidates: Candidates,
        names: Sequence[str],
        users: Integers,
        hits: Marks,
        targets: Integers,
        random: np.random.Generator,
    ) -> list["Cases"]:
        """`targets` counts each user's, on the shortlist or not."""
        is_open = candidates.is_open.numpy(force=True)
        hits, table = hits & is_open, candidates.table(names)
        wanted = _SAMPLED_MISSES + _MORE_MISSES_A_HIT * hits.sum(1, keepdims=True)
        chances = np.where(hits, 1, np.minimum(wanted / hits.shape[1], 1))
        sampled = is_open & (random.random(hits.shape) < chances)
        offsets = candidates.columns[FIRST_SCORE] - np.log(chances)

        def of(rows: Marks) -> Cases:
            kept = sampled & rows[:, None]
            # Between counting each user once and each target once.
            weights = targets[rows] ** -0.5
            return cls(table[kept], hits[kept], offsets[kept], kept.sum(1)[rows], weights)

        return [of(hits.any(1) & (folds_of(users) == fold)) for fold in range(FOLDS)]

    @classmethod
    def joined(cls, parts: Sequence["Cases"]) -> "Cases":
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    def loss(self, corrections: Floats) -> float:
        """Minus the log of each hit's softmax chance within its list."""
        chances = self._chances(corrections)[self.is_hit].clip(min=1e-300)
        return -float((self._weights[0][self.is_hit] * np.log(chances)).sum())

    def derivatives(self, corrections: Floats) -> tuple[Floats, Floats]:
        """The loss's first and second."""
        chances, (of_hits, of_lists) = self._chances(corrections), self._weights
        return of_lists * chances - of_hits, of_lists * chances * (1 - chances)

    def _chances(self, corrections: Floats) -> Floats:
        scores = corrections + self.offsets
        odds = np.exp(scores - np.maximum.reduceat(scores, self._starts).repeat(self.sizes))
        return np.asarray(odds / np.add.reduceat(odds, self._starts).repeat(self.sizes))

    @cached_property
    def _starts(self) -> Integers:
        return np.asarray(self.sizes.cumsum() - self.sizes)

    @cached_property
    def _weights(self) -> tuple[Floats, Floats]:
        """For each row: its own as a hit, and that of all its list's hits."""
        hits = np.add.reduceat(self.is_hit.astype(float), self._starts)
        weights = self.weights / np.average(self.weights, weights=hits)
        return weights.repeat(self.sizes) * self.is_hit, (weights * hits).repeat(self.sizes)
