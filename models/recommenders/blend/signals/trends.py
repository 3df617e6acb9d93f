"""The signal from how each item was selling at the moment when a history ends."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from winnowrec.models.data import Arrays
from winnowrec.models.events import DAY_SECONDS, Events, Floats, Integers
from winnowrec.models.histories import Histories

from .reading import Columns, Reading, Shortlist

_HALF_LIFE_DAYS = (0.25, 3, 10, 40, 200)
_PROPOSED, _PROPOSING_HALF_LIFE = 50, 10
_LEAST_LOG_SALES, _NEVER_DAYS = -4.0, 1e5

_ByHalfLife = dict[float, Floats]


def latest_sales(events: Events) -> Arrays:
    """Each item's columns at the last like, which is when nearly every list is made."""
    events, count = events.likes, events.shape[1]
    seconds = np.nan_to_num(events.seconds)
    end = seconds.max(initial=0)
    days, logs, overall = (end - seconds) / DAY_SECONDS, {}, {}
    for half_life in _HALF_LIFE_DAYS:
        sales = np.bincount(events.items, events.strengths * np.exp2(-days / half_life), count)
        logs[half_life], overall[half_life] = (
            _floored_log(sales),
            _floored_log(sales.sum(keepdims=True)),
        )
    first, quiet_days = np.full(count, np.inf), np.full(count, _NEVER_DAYS)
    np.minimum.at(first, events.items, seconds)
    np.minimum.at(quiet_days, events.items, days)
    total = np.bincount(events.items, events.strengths, count) / max(len(events), 1)
    # Where each history ends at a moment of its own, no one list is everyone's recent one.
    best = np.argsort(-logs[_PROPOSING_HALF_LIFE], kind="stable")
    best = best[: 0 if np.isnan(events.now) else _PROPOSED]
    columns = _columns(logs, overall, quiet_days.astype(np.float32), total, end - first)
    return {"end": np.array(end), "first": first, "best": best, **columns}


def _floored_log(sales: Floats) -> Floats:
    return np.log(np.maximum(sales, math.exp(_LEAST_LOG_SALES))).astype(np.float32)


def _columns(
    logs: _ByHalfLife, overall: _ByHalfLife, quiet_days: Floats, total: Floats, seconds: Floats
) -> Columns:
    """As shares of all sales, which hold as a shop grows and in its busy weeks."""
    shares = {days: logs[days] - overall[days] for days in _HALF_LIFE_DAYS}
    return {f"sales_{days}d": share for days, share in shares.items()} | {
        "sales_rise": shares[3] - shares[40],
        "sales_slow_rise": shares[10] - shares[200],
        "sales_ever": np.broadcast_to(total, quiet_days.shape),
        "days_unsold": quiet_days,
        "days_on_sale": np.maximum(seconds, -1e10) / DAY_SECONDS,
    }


class Trends:
    def __init__(self, latest: Arrays, events: Callable[[], Events]) -> None:
        """`events` are read only for a history that ends earlier than they do."""
        self._at_end, self._events = dict(latest), events
        self._end, self._first, self._best = map(self._at_end.pop, ("end", "first", "best"))

    def __call__(self, histories: Histories) -> Reading:
        moments = np.fmin(histories.events.moments, float(self._end))

        def columns(shortlist: Shortlist) -> Columns:
            items = shortlist.items
            if (moments == self._end).all():
                return {name: values[items] for name, values in self._at_end.items()}
            distinct, rows = np.unique(moments, return_inverse=True)
            if len(distinct) * shortlist.catalogue_size < items.size:
                every = self._at(np.arange(shortlist.catalogue_size)[None], distinct[:, None])
                return {name: values[rows[:, None], items] for name, values in every.items()}
            return self._at(items, moments[:, None])

        rows_of_best = np.arange(len(moments)).repeat(len(self._best))
        return Reading(columns, [(rows_of_best, np.tile(self._best, len(moments)))])

    def _at(self, items: Integers, moments: Floats) -> Columns:
        by_item, of_all = self._sales
        logs, quiet_days = by_item.logs(items, moments)
        overall, _ = of_all.logs(np.zeros(moments.shape, np.int64), moments)
        total = self._at_end["sales_ever"][items]
        return _columns(logs, overall, quiet_days, total, moments - self._first[items])

    @cached_property
    def _sales(self) -> tuple["_Sales", "_Sales"]:
        events = self._events().likes
        timed = np.nan_to_num(events.seconds), events.strengths
        return _Sales(events.items, *timed), _Sales(events.items * 0, *timed)


class _Sales:
    """Decayed sums for any group and moment, from running sums over the sorted events."""

    def __init__(self, groups: Integers, seconds: Floats, weights: Floats) -> None:
        order = np.lexsort((seconds, groups))
        self._start = seconds.min(initial=math.inf) if len(seconds) else 0
        self._groups, self._days = (
            np.append(-1, groups[order]),
            np.append(0, self._in_days(seconds[order])),
        )
        self._span = self._days.max() + 1
        self._keys = self._groups * self._span + self._days
        self._logs = {}
        for half_life in _HALF_LIFE_DAYS:
            # Each group is lifted so far above the one before that one running sum serves all.
            rate = math.log(2) / half_life
            lifts = self._groups * (self._span * rate + 50) + self._days * rate
            terms = np.log(np.append(np.ones(1), weights[order])) + lifts
            self._logs[half_life] = (np.logaddexp.accumulate(terms) - lifts).astype(np.float32)

    def logs(self, groups: Integers, moments: Floats) -> tuple[_ByHalfLife, Floats]:
        """The sums' logarithms by half-life, and the days since each group's latest event."""
        days = self._in_days(moments).clip(-0.5, self._span - 1)
        latest = np.searchsorted(self._keys, groups * self._span + days, "right") - 1
        quiet = np.where(self._groups[latest] == groups, days - self._days[latest], _NEVER_DAYS)
        quiet = quiet.astype(np.float32)
        return {
            half_life: (logs[latest] - quiet * (math.log(2) / half_life)).clip(min=_LEAST_LOG_SALES)
            for half_life, logs in self._logs.items()
        }, quiet

    def _in_days(self, seconds: Floats) -> Floats:
        return np.asarray((seconds - self._start) / DAY_SECONDS)
