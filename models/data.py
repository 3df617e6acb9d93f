"""What a model may learn from: training rows and item content, by index."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from .events import Events
from .graphs import normalised, with_loops
from .histories import Histories
from .sparse import SparseMatrix

Arrays = dict[str, NDArray[Any]]
Counted = Callable[[str, Callable[[], Arrays]], Arrays]


def count_anew(name: str, count: Callable[[], Arrays]) -> Arrays:
    return count()


@dataclass(frozen=True)
class Modality:
    """One kind of item content."""

    vectors: Tensor
    """A unit row for each item; zero where the item lacks this content."""
    neighbours: SparseMatrix
    """Each item's nearest other items, nearest first, with their cosines."""

    @property
    def present(self) -> Tensor:
        return self.vectors.any(dim=1)

    @property
    def graph(self) -> SparseMatrix:
        """Each item and its neighbours, by normalised cosine."""
        return normalised(with_loops(self.neighbours, self.present))


@dataclass(frozen=True)
class TrainingData:
    """Holds no validation or test row, so a model cannot see one.

    After the known users come guests' orders and sessions, each as a user of its own.
    """

    likes: SparseMatrix
    """Users × items: the positive rows, each user's oldest first."""
    seen: SparseMatrix
    """Users × items: all rows, dislikes too. These are never ranked."""
    modalities: dict[str, Modality] = field(default_factory=dict)
    forecasting: bool = False
    """Whether the rows to predict come later in time than these."""
    ratings: Tensor | None = None
    """One for each entry of `seen`; NaN for a row without one."""
    like_threshold: float = -math.inf
    """The lowest rating that shows real liking, even where every row counts as positive."""
    user_neighbours: SparseMatrix | None = None
    """Users × users: each one's most alike, nearest first, for a model that reads them."""
    like_seconds: Tensor | None = None
    """The time of each entry of `likes`, if all have one."""
    counts: Tensor | None = None
    """For each entry of `seen`, how many of its events are likes."""
    strengths: Tensor | None = None
    """For each entry of `seen`, the weight of its most telling event."""
    load_events: Callable[[], Events] | None = None
    counts_repeats: bool = False
    """Whether an item that a user has liked can be a target again."""
    target_strength: float = 1
    """The least weight of an event that is a target."""
    counted: Counted = count_anew
    """Gives what `count` finds in these rows, or a copy that was stored under that name."""

    @property
    def events(self) -> Events:
        return self.histories.events

    @cached_property
    def histories(self) -> Histories:
        seen = self.seen
        signs = seen.with_values(self.likes.has(seen.rows, seen.columns).float())
        bare = Histories.of_likes(signs, self.users)
        if self.like_seconds is not None:
            bare.seconds.values[signs.values > 0] = self.like_seconds
        ratings = bare.ratings if self.ratings is None else seen.with_values(self.ratings)
        neighbours = bare.neighbours if self.user_neighbours is None else self.user_neighbours
        return Histories(signs, ratings, bare.seconds, neighbours, self.load_events)

    @cached_property
    def rating_limits(self) -> tuple[float, float]:
        """The lowest and the highest rating."""
        given = self.histories.ratings.values
        given = given[given.isfinite()]
        return (given.min().item(), given.max().item()) if len(given) else (0.0, 0.0)

    @property
    def is_rated(self) -> bool:
        """Whether there are ratings, and not all the same."""
        return self.rating_limits[0] < self.rating_limits[1]

    @property
    def users(self) -> int:
        return len(self.likes)

    @property
    def items(self) -> int:
        return self.likes.width

    @property
    def device(self) -> torch.device:
        return self.likes.columns.device
