"""Every event of some users, in order: what a summary by user and item leaves out."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

Integers = NDArray[np.int64]
Floats = NDArray[np.floating[Any]]
Marks = NDArray[np.bool_]

DAY_SECONDS = 86_400
_COLUMNS = ("users", "items", "seconds", "orders", "strengths", "quantities", "is_like")


def changes(values: NDArray[Any]) -> Marks:
    """Marks the first value, and each that differs from the one before it."""
    marks = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=marks[1:])
    return marks


@dataclass(frozen=True)
class Events:
    """By user, and then oldest first. Each array has an entry for each event."""

    shape: tuple[int, int]
    """How many users and items there are."""
    users: Integers
    items: Integers
    seconds: Floats
    """In float64; NaN for an event without a time."""
    orders: Integers
    """A number for its order, or else its session; -1 if it has neither."""
    strengths: Floats
    """The weight of its type: 1 for a purchase, less for a view, -1 for a return or a dislike."""
    quantities: Floats
    is_like: Marks
    """Not for a purchase that was returned, nor for a low rating."""
    now: float = np.nan
    """The moment at which all these histories end; NaN where each has a moment of its own."""

    @classmethod
    def plain(
        cls,
        shape: tuple[int, int],
        users: Integers,
        items: Integers,
        seconds: Floats,
        is_like: Marks,
    ) -> Self:
        """With no orders, types or quantities."""
        ones = np.ones(len(users), np.float32)
        return cls(shape, users, items, seconds, np.full(len(users), -1), ones, ones, is_like)

    def __len__(self) -> int:
        return len(self.users)

    @cached_property
    def offsets(self) -> Integers:
        """User u's events are those from `offsets[u]` up to `offsets[u + 1]`."""
        return np.searchsorted(self.users, np.arange(self.shape[0] + 1))

    @cached_property
    def lengths(self) -> Integers:
        return np.diff(self.offsets)

    @cached_property
    def likes(self) -> Self:
        return self if self.is_like.all() else self.keep(self.is_like)

    @cached_property
    def steps(self) -> Integers:
        """A rising number for each event's step: what one user did at one moment, in one order."""
        untimed = np.isnan(self.seconds) & (self.orders >= 0)
        is_new = changes(self.seconds) & ~untimed | changes(self.users) | changes(self.orders)
        return np.asarray(is_new.cumsum() - 1)

    @cached_property
    def steps_ago(self) -> Integers:
        """0 for the events of a user's last step."""
        return self.steps[self.offsets[self.users + 1] - 1] - self.steps

    @cached_property
    def baskets(self) -> Integers:
        """A number for each event's order or session, or else for its step."""
        return np.where(self.orders >= 0, self.orders + len(self), self.steps)

    @cached_property
    def last_seconds(self) -> Floats:
        """Of each user's last event; NaN for a user with none."""
        return np.asarray(
            np.where(self.lengths > 0, np.append(self.seconds, 0)[self.offsets[1:] - 1], np.nan)
        )

    @cached_property
    def moments(self) -> Floats:
        """When each user's history ends: `now`, or else at their last event."""
        return self.last_seconds if np.isnan(self.now) else np.full(self.shape[0], self.now)

    def matrix(self, weights: Floats | None = None) -> csr_array:
        """Users × items: the sum of each pair's weights, or the number of its events."""
        values = np.ones(len(self), np.float32) if weights is None else weights.astype(np.float32)
        return csr_array((values, (self.users, self.items)), self.shape)

    def keep(self, chosen: Marks | Integers) -> Self:
        """The same users with only these events."""
        columns = (getattr(self, name)[chosen] for name in _COLUMNS)
        return type(self)(self.shape, *columns, now=self.now)  # type: ignore[misc]

    def take(self, users: Integers) -> Self:
        """The given users, renumbered in the given order."""
        lengths = self.lengths[users]
        shifts = self.offsets[users] - (lengths.cumsum() - lengths)
        taken = self.keep(shifts.repeat(lengths) + np.arange(lengths.sum()))
        rows = np.arange(len(users)).repeat(lengths)
        return replace(taken, shape=(len(users), self.shape[1]), users=rows)

    def last(self, count: int) -> Self:
        """At most the last `count` events of each user."""
        return self.keep(self.offsets[self.users + 1] - np.arange(len(self)) <= count)
