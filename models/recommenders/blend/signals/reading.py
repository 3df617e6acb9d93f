"""What the ranker asks of a signal. The same code answers for training, lists and requests."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from winnowrec.models.events import Floats, Integers
from winnowrec.models.histories import Histories

Columns = dict[str, NDArray[Any]]
"""By name: users × candidates, or anything that broadcasts to it."""


@dataclass(frozen=True)
class Shortlist:
    items: Integers
    """Users × candidates."""
    catalogue_size: int

    @cached_property
    def _places(self) -> NDArray[np.int16]:
        """Users × items: each candidate's place in its row, from 1."""
        places = np.zeros((len(self.items), self.catalogue_size), np.int16)
        np.put_along_axis(places, self.items, np.arange(1, self.items.shape[1] + 1), 1)
        return places

    def pick(self, rows: Integers, items: Integers, values: Floats, layers: int = 1) -> Floats:
        """Layers × users × candidates, from entries whose rows go through the users once for each
        layer. It is 0 where there is no entry."""
        users, width = self.items.shape
        picked = np.zeros((layers * users, width + 1), np.float32)
        starts = np.tile(np.arange(users) * self.catalogue_size, layers)
        picked[rows, self._places.take(starts[rows] + items)] = values
        return picked[:, 1:].reshape(layers, users, width)


@dataclass(frozen=True)
class Reading:
    """What one signal makes of some histories."""

    columns: Callable[[Shortlist], Columns]
    proposals: Sequence[tuple[Integers, Integers]] = ()
    """Rows and items, which become candidates."""


class Signal(Protocol):
    def __call__(self, histories: Histories, /) -> Reading: ...


def relative(values: Floats) -> Floats:
    """Over each row's largest, which makes long and short histories comparable."""
    return np.asarray(values / values.max(1, keepdims=True).clip(min=1e-12))
