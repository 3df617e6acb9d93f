"""One list from one row of scores, under a shop's rules."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from winnowrec.models.events import Floats, Integers, Marks

_DEEPER, _LARGEST_BOOST = 8, 10_000


@dataclass(frozen=True, eq=False)
class Caps:
    """A list has at most so many items of each group."""

    groups: csr_array
    """Items × groups. An item may be in several, or none."""
    most: int


@dataclass(frozen=True, eq=False)
class Steering:
    allowed: Marks
    pinned: Integers = field(default_factory=lambda: np.zeros(0, np.int64))
    boosts: Floats | None = None
    """What each item's place is divided by. Places, unlike scores, mean the same in any model."""
    caps: tuple[Caps, ...] = ()

    @property
    def reorders(self) -> bool:
        return bool(len(self.pinned) or self.boosts is not None or self.caps)

    def without(self, items: Integers) -> Self:
        allowed = self.allowed.copy()
        allowed[items] = False
        return replace(self, allowed=allowed)

    def boosting(self, items: Marks, by: float) -> Self:
        boosts = np.where(items, by, 1.0) * (1 if self.boosts is None else self.boosts)
        return replace(self, boosts=boosts.clip(1 / _LARGEST_BOOST, _LARGEST_BOOST))

    def listed(self, scores: Floats, is_open: Marks, k: int) -> Integers:
        """The first k of the items that are open and allowed. Pins count towards the caps."""
        is_open = is_open & self.allowed
        pinned = self.pinned[is_open[self.pinned]]
        is_open[pinned] = False
        items = np.flatnonzero(is_open & (scores > -np.inf))
        chosen, counts = list[int](), [Counter[int]() for _ in self.caps]
        for more in self._in_order(pinned, items, scores[items], k * (1 + bool(self.caps))):
            chosen += self._within_caps(more, counts, k - len(chosen))
            if len(chosen) == k:
                break
        return np.array(chosen, np.int64)

    def within(self, items: Integers) -> Integers:
        """The places in a finished list of those items that may stay in it."""
        places = np.flatnonzero(self.allowed[items])
        if not self.caps:
            return places
        staying = self._within_caps(items[places], [Counter() for _ in self.caps], len(places))
        return np.flatnonzero(np.isin(items, staying))

    def _in_order(
        self, pinned: Integers, items: Integers, scores: Floats, wanted: int
    ) -> Iterator[Integers]:
        """In ever larger parts, since a list seldom needs more than the first."""
        yield pinned
        given = 0
        while given < len(items):
            depth = int(wanted * self._largest_boost)
            best = items[_best(scores, depth)]
            if self.boosts is not None:
                places = np.arange(1, len(best) + 1) / self.boosts[best]
                order = places.argsort(stable=True)
                is_sure = (places[order] <= depth / self._largest_boost) | (depth >= len(items))
                best = best[order[is_sure]]
            yield best[given:]
            given, wanted = len(best), wanted * _DEEPER

    def _within_caps(self, items: Integers, counts: list[Counter[int]], room: int) -> list[int]:
        tallies = list(zip(self.caps, counts, strict=True))
        for caps, count in tallies:
            if full := [group for group, n in count.items() if n >= caps.most]:
                is_full = np.zeros(caps.groups.shape[1], np.float32)
                is_full[full] = 1
                items = items[(caps.groups @ is_full)[items] == 0]
        chosen: list[int] = []
        for item in items.tolist():
            if len(chosen) == room:
                break
            theirs = [
                (count, group, caps.most)
                for caps, count in tallies
                for group in caps.groups.indices[
                    slice(*caps.groups.indptr[item : item + 2])
                ].tolist()
            ]
            if all(count[group] < most for count, group, most in theirs):
                chosen.append(item)
                for count, group, _ in theirs:
                    count[group] += 1
        return chosen

    @cached_property
    def _largest_boost(self) -> float:
        return 1 if self.boosts is None else float(self.boosts.max(initial=1))


def _best(scores: Floats, count: int) -> Integers:
    """The places of the largest, in order. Of equal ones the first comes first, at any count."""
    places = np.arange(len(scores))
    if count < len(scores):
        places = np.flatnonzero(scores >= np.partition(scores, -count)[-count])
    return places[(-scores[places]).argsort(stable=True)[:count]]
