"""Signals from counts of item pairs: what follows what, and what is ordered or liked together."""

from collections.abc import Mapping

import numpy as np
from scipy.sparse import csr_array, safely_cast_index_arrays, vstack

from winnowrec.models.data import Arrays
from winnowrec.models.events import DAY_SECONDS, Events, Floats, Integers
from winnowrec.models.histories import Histories
from winnowrec.models.neighbours.item_counts import (
    pair_counts,
    strongest,
    strongest_places,
    with_values,
)

from .reading import Columns, Reading, Shortlist, relative

_PARTNERS, _HOP_PARTNERS, _PROPOSED = 200, 30, 20
# A large catalogue keeps fewer partners, for memory and for the time of each list.
_MOST_ENTRIES, _LEAST_PARTNERS = 6_400_000, 64
_REACH_EVENTS, _STEP_DECAY = 10, 0.7
# Pairs grow with the square of a history's or an order's length.
_LONGEST = 200
_RECENT_EVENTS, _EARLIER_EVENTS = 20, 150
_LATELY_DAYS = 21
# One close partner of one item says more than a loose tie to every item of a large basket.
_SHARPNESS = 3
_ORDER_HALF_LIFE_DAYS, _LEAST_ORDER_WEIGHT = 60, 0.02


class Meetings:
    """Items × items tables, each asked with the latest step of a history and with more of it.

    One product answers all, since for a single request SciPy's own checks are most of the work.
    """

    def __init__(self, counted: Arrays) -> None:
        self.names: list[str] = counted["names"].tolist()
        self._reach, self._decay = counted["reach"].item(), counted["decay"].item()
        rows = len(counted["indptr"]) - 1
        parts = counted["data"], counted["indices"], counted["indptr"]
        self.stacked = csr_array(parts, (rows, rows // len(self.names)))

    def first_table(self) -> csr_array:
        return self.stacked[: self.stacked.shape[1]]

    def __call__(self, histories: Histories) -> Reading:
        users, found = histories.events.shape[0], self._questions(histories.events) @ self.stacked
        rows = np.arange(found.shape[0]).repeat(np.diff(found.indptr))

        def columns(shortlist: Shortlist) -> Columns:
            names = [f"{name}_{asked}" for name in self.names for asked in ("last", "history")]
            layers = shortlist.pick(rows, found.indices, found.data, len(names))
            picked = dict(zip(names, layers, strict=True))
            return picked | {f"{self.names[0]}_relative": relative(layers[1])}

        start, stop = (starts := found.indptr[users : 2 * users + 1])[[0, -1]]
        best = start + strongest_places(found.data[start:stop], starts - start, _PROPOSED)
        return Reading(columns, [(rows[best] - users, found.indices[best])])

    def _questions(self, events: Events) -> csr_array:
        """For each table, a row for each user's last step and then one for each user's history."""
        events = events.likes.last(self._reach)
        (users, width), ago, count = events.shape, events.steps_ago, len(self.names)
        rows = np.concatenate([events.users[ago == 0], events.users + users])
        items = np.concatenate([events.items[ago == 0], events.items])
        weights = np.ones(len(rows), np.float32)
        weights[len(rows) - len(ago) :] = self._decay**ago * np.sqrt(events.strengths)
        weights /= np.bincount(rows, weights)[rows]
        columns = (np.arange(count)[:, None] * width + items).ravel()
        starts = np.append(0, np.tile(np.bincount(rows, minlength=2 * users), count).cumsum())
        kind = self.stacked.indices.dtype  # or the product would convert the whole table
        parts = np.tile(weights, count), columns.astype(kind), starts.astype(kind)
        return csr_array(parts, (2 * users * count, count * width))


def _counted(tables: Mapping[str, csr_array], reach: int, decay: float) -> Arrays:
    """`reach` is how many of a history's events count. The first table proposes candidates."""
    stacked = csr_array(vstack(list(tables.values()), format="csr"))
    indices, indptr = safely_cast_index_arrays(stacked)
    parts = {"data": stacked.data, "indices": indices, "indptr": indptr}
    settings = {"names": list(tables), "reach": reach, "decay": decay}
    return parts | {name: np.array(value) for name, value in settings.items()}


def _partners(items: int) -> int:
    return max(_LEAST_PARTNERS, min(_PARTNERS, _MOST_ENTRIES // items))


def transitions(events: Events) -> Arrays:
    """A step is a click, a rating or a whole order, so fewer of the larger kinds are in reach."""
    events = events.likes
    steps = strongest(_grouped(events, events.steps), _LONGEST)
    owners = events.users[np.flatnonzero(np.diff(events.steps, prepend=-1))]
    reach = max(1, round(_REACH_EVENTS * len(owners) / max(len(events), 1)))

    def ahead(distance: int) -> csr_array:
        """Steps × steps."""
        starts = np.flatnonzero(owners[distance:] == owners[:-distance])
        weights = np.full(len(starts), _STEP_DECAY ** (distance - 1), np.float32)
        return csr_array((weights, (starts, starts + distance)), (len(owners),) * 2)

    following = ahead(1) @ steps
    later = sum(map(ahead, range(2, reach + 1)), ahead(1)) @ steps
    tables = {"after": _cosines(steps, later, steps), "before": _cosines(later, steps, steps)}
    near = strongest(tables["after"] + tables["before"], _HOP_PARTNERS)
    tables["next"] = _cosines(steps, following, steps) if reach > 1 else tables["after"]
    tables["two_hops"] = pair_counts(csr_array(near.T), near, _partners(events.shape[1]))
    return _counted(tables, _RECENT_EVENTS, _STEP_DECAY)


def co_orders(events: Events) -> Arrays:
    table = ordered_together(events)
    tables = {"ordered_closely": table.power(_SHARPNESS), "ordered_with": table}
    return _counted(tables, _EARLIER_EVENTS, 0.9)


def co_likes(events: Events) -> Arrays:
    """Where all histories end at one moment, also what an item's users have liked of late."""
    events = events.likes.last(_LONGEST)
    users = _grouped(events, events.users)
    tables = {"liked_with": _cosines(users, users, users)}
    if not np.isnan(events.now):
        lately = _grouped(events, events.users, _faded(events, _LATELY_DAYS) + 1e-3)
        tables = {"liked_lately": _cosines(users, lately, users)} | tables
    return _counted(tables, _EARLIER_EVENTS, 0.97)


def ordered_together(events: Events) -> csr_array:
    """Items × items. What goes together changes with the range and the season, so orders fade."""
    events = events.likes
    weights = np.sqrt(_faded(events, _ORDER_HALF_LIFE_DAYS) + _LEAST_ORDER_WEIGHT)
    orders = strongest(_grouped(events, events.baskets, weights), _LONGEST)
    return _cosines(orders, orders, orders)


def _faded(events: Events, half_life_days: float) -> Floats:
    ages = np.nan_to_num(np.fmax.reduce(events.seconds, initial=0) - events.seconds)
    return np.asarray(0.5 ** (ages / DAY_SECONDS / half_life_days))


def _grouped(events: Events, groups: Integers, weights: Floats | float = 1) -> csr_array:
    """Groups × items. An item counts once in a group, and less the larger the group is."""
    rows = np.unique(groups, return_inverse=True)[1]
    shape = (rows.max(initial=-1) + 1, events.shape[1])
    sums, counts = (
        csr_array((values, (rows, events.items)), shape)
        for values in (weights * events.strengths**0.5, np.ones(len(rows)))
    )
    sizes = np.diff(sums.indptr)
    return with_values(sums, sums.data / counts.data / sizes.repeat(sizes) ** 0.25)


def _cosines(left: csr_array, right: csr_array, groups: csr_array) -> csr_array:
    """Pair counts over the root of both items' popularity, which is shrunk for a rare one."""
    scale = (groups.power(2).sum(0) + 1) ** -0.5
    counts = pair_counts(left, right, _partners(len(scale)), scale)
    return with_values(counts, counts.data * scale.repeat(np.diff(counts.indptr)))
