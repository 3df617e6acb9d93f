"""The signal from how each item was selling at the moment when a history ends."""

import math

import numpy as np

from winnowrec.models.events import DAY_SECONDS, Events, Floats, Integers
from winnowrec.models.histories import Histories

from .reading import Columns, Reading, Shortlist

_HALF_LIFE_DAYS = (0.25, 3, 10, 40, 200)
_PROPOSED, _PROPOSING_HALF_LIFE = 50, 10
_LEAST_LOG_SALES = -4.0


class Trends:
    def __init__(self, events: Events) -> None:
        events = events.likes
        seconds = np.nan_to_num(events.seconds)
        self._end = seconds.max(initial=0)
        self._by_item = _Sales(events.items, seconds, events.strengths)
        self._overall = _Sales(events.items * 0, seconds, events.strengths)
        every = np.arange(events.shape[1])
        self._first = np.full(len(every), np.inf)
        np.minimum.at(self._first, events.items, seconds)
        self._total = np.bincount(events.items, events.strengths, len(every)) / max(len(events), 1)
        recent = self._by_item.logs(every, np.array(self._end))[0][_PROPOSING_HALF_LIFE]
        self._at_end = self._at(every, np.array([self._end]))
        # Where each history ends at a moment of its own, no one list is everyone's recent one.
        self._best = np.argsort(-recent, kind="stable")[: 0 if np.isnan(events.now) else _PROPOSED]

    def __call__(self, histories: Histories) -> Reading:
        moments = np.fmin(histories.events.moments, self._end)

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
        """As shares of all sales, which hold as a shop grows and in its busy weeks."""
        logs, quiet_days = self._by_item.logs(items, moments)
        overall, _ = self._overall.logs(np.zeros(moments.shape, np.int64), moments)
        shares = {days: logs[days] - overall[days] for days in _HALF_LIFE_DAYS}
        return {f"sales_{days}d": share for days, share in shares.items()} | {
            "sales_rise": shares[3] - shares[40],
            "sales_slow_rise": shares[10] - shares[200],
            "sales_ever": np.broadcast_to(self._total[items], quiet_days.shape),
            "days_unsold": quiet_days,
            "days_on_sale": np.maximum(moments - self._first[items], -1e10) / DAY_SECONDS,
        }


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

    def logs(self, groups: Integers, moments: Floats) -> tuple[dict[float, Floats], Floats]:
        """The sums' logarithms by half-life, and the days since each group's latest event."""
        days = self._in_days(moments).clip(-0.5, self._span - 1)
        latest = np.searchsorted(self._keys, groups * self._span + days, "right") - 1
        quiet = np.where(self._groups[latest] == groups, days - self._days[latest], 1e5)
        quiet = quiet.astype(np.float32)
        return {
            half_life: (logs[latest] - quiet * (math.log(2) / half_life)).clip(min=_LEAST_LOG_SALES)
            for half_life, logs in self._logs.items()
        }, quiet

    def _in_days(self, seconds: Floats) -> Floats:
        return np.asarray((seconds - self._start) / DAY_SECONDS)
