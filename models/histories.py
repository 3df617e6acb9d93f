"""All that is known of some users, who may be new or may have just answered."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from .events import Events
from .sparse import SparseMatrix


@dataclass(frozen=True)
class Histories:
    """`signs`, `ratings` and `seconds` have the same entries: each user's rows, oldest first."""

    signs: SparseMatrix
    """1 for a positive row, 0 for any other."""
    ratings: SparseMatrix
    """NaN for a row without one."""
    seconds: SparseMatrix
    """Each row's time, in float64; NaN for a row without one."""
    neighbours: SparseMatrix
    """These users × the training users: the similarity of each one's nearest."""
    load_events: Callable[[], Events] | None = None

    @classmethod
    def of_likes(cls, likes: SparseMatrix, training_users: int) -> Self:
        nobody = SparseMatrix.empty((len(likes), training_users), likes.columns.device)
        unknown = likes.scaled(torch.nan)
        return cls(likes, unknown, unknown.with_values(unknown.values.double()), nobody)

    def __len__(self) -> int:
        return len(self.signs)

    @cached_property
    def likes(self) -> SparseMatrix:
        return self.signs.keep(self.signs.values > 0)

    @cached_property
    def events(self) -> Events:
        """Read at first use, since most models need only the rows. By default, one for each row."""
        if self.load_events:
            return self.load_events()
        signs = self.signs
        columns = signs.rows, signs.columns, self.seconds.values, signs.values > 0
        return Events.plain((len(self), signs.width), *(each.numpy(force=True) for each in columns))

    def favoured(self, threshold: float) -> Tensor:
        """Marks the positive rows that are not rated under `threshold`, as a dump's may be."""
        return (self.signs.values > 0) & ~(self.ratings.values < threshold)

    def favourites(self, threshold: float) -> SparseMatrix:
        return self.signs.keep(self.favoured(threshold))

    def take(self, users: Tensor) -> Self:
        if len(self) == len(users) == 1:
            return self

        def events() -> Events:
            return self.events.take(users.numpy(force=True))

        signs, ratings, seconds, neighbours = (
            part.take(users) for part in (self.signs, self.ratings, self.seconds, self.neighbours)
        )
        return type(self)(signs, ratings, seconds, neighbours, events if self.load_events else None)

    def keep(self, entries: Tensor) -> Self:
        return self._changed(lambda part: part.keep(entries))

    def within(self, items: Tensor) -> Self:
        """Only the given ascending items, renumbered from 0."""
        return self._changed(lambda part: part.within(items))

    def followed_by(self, signs: SparseMatrix) -> Self:
        """With answers, which have no ratings or times, as the latest rows."""
        unknown = signs.scaled(torch.nan)
        parts = self.signs + signs, self.ratings + unknown, self.seconds + unknown
        return type(self)(*parts, self.neighbours)

    def _changed(self, change: Callable[[SparseMatrix], SparseMatrix]) -> Self:
        parts = change(self.signs), change(self.ratings), change(self.seconds)
        return type(self)(*parts, self.neighbours)
