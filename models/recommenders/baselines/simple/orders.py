"""What users ordered and how long ago, as the rivals count it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from winnowrec.models.data import TrainingData
from winnowrec.models.events import DAY_SECONDS, Events, Floats

# Timestamps that all fall in 1970 only count places.
_LEAST_REAL_SECONDS = 365 * DAY_SECONDS
# So that no order fades to zero in float32.
_MOST_HALVINGS = 60


@dataclass(frozen=True)
class Orders:
    """An order is a step that has a like: what one user did at one moment."""

    contents: csr_array
    """Orders × items: 1 for a target, however many lines it has, and less for a weaker event."""
    firsts: Events
    """The first like of each order."""

    @classmethod
    def of(cls, events: Events, target_strength: float) -> Self:
        likes = events.likes
        starts = np.diff(likes.steps, prepend=-1) > 0
        weights = (likes.strengths / target_strength).astype(np.float32)
        shape = int(starts.sum()), likes.shape[1]
        contents = csr_array((weights, (likes.steps, likes.items)), shape)
        contents.data.clip(max=1, out=contents.data)
        return cls(contents, likes.keep(starts))

    def by_user(self, weights: Floats) -> csr_array:
        """Users × items: the sum of each user's orders, each times its weight."""
        firsts = self.firsts
        parts = weights.astype(np.float32), np.arange(len(firsts)), firsts.offsets
        return csr_array(csr_array(parts, (firsts.shape[0], len(firsts))) @ self.contents)

    def faded(self, half_life_days: float) -> csr_array:
        """`by_user`, where each user's last order weighs 1."""
        firsts = self.firsts
        return self.by_user(_fading(_latest(firsts) - firsts.seconds, half_life_days))

    def sales(self, half_life_days: float) -> Floats:
        """Of each item, as a share of the best-seller's."""
        seconds = self.firsts.seconds
        ages = np.fmax.reduce(seconds, initial=-math.inf) - seconds
        sales: Floats = _fading(ages, half_life_days) @ self.contents
        return (sales / (sales.max() or 1)).astype(np.float32)


def half_lives(data: TrainingData, days: Sequence[float]) -> Sequence[float]:
    """These where times are real, and else only the one that forgets nothing."""
    return days if (data.events.seconds > _LEAST_REAL_SECONDS).any() else [math.inf]


def _latest(events: Events) -> Floats:
    """For each event, the last time that its user has: a live answer may follow with none."""
    latest = np.full(events.shape[0], np.nan)
    np.fmax.at(latest, events.users, events.seconds)
    return np.asarray(latest[events.users])


def _fading(age_seconds: Floats, half_life_days: float) -> Floats:
    """What has no time counts as new."""
    halvings = np.nan_to_num(age_seconds) / (half_life_days * DAY_SECONDS)
    return np.asarray(np.exp2(-halvings.clip(max=_MOST_HALVINGS)))
