"""The signal from a user's own past with each item, and from how often people come back to it."""

import numpy as np

from winnowrec.models.data import Arrays
from winnowrec.models.events import DAY_SECONDS, Events, Floats, Integers, Marks, changes
from winnowrec.models.histories import Histories
from winnowrec.models.neighbours.item_counts import strongest_places

from .reading import Columns, Reading, Shortlist, relative

_HALF_LIFE_DAYS = (7, 30, 120)
_STEP_DECAY = 0.7
# An item's repeat rate starts from everyone's, as if this many more users had shown it.
_PRIOR_USERS = 10


def repeat_rates(events: Events, target_strength: float) -> Arrays:
    pairs = _Pairs(events)
    bought = pairs.sum(pairs.is_new_step & _is_strong(pairs.events, target_strength))

    def share(of: Marks, among: Marks) -> Floats:
        some, every = (np.bincount(pairs.items[m], minlength=events.shape[1]) for m in (of, among))
        usual = some.sum() / max(int(every.sum()), 1)
        return np.asarray((some + _PRIOR_USERS * usual) / (every + _PRIOR_USERS))

    return {
        "now": np.array(events.now),
        "item_repeat_rate": share(bought > 1, bought > 0),
        "item_conversion": share(bought > 0, bought >= 0),
        "item_return_rate": share(pairs.sum(pairs.events.strengths < 0) > 0, bought >= 0),
    }


class Repeats:
    def __init__(self, rates: Arrays, target_strength: float, proposed: int) -> None:
        self._target_strength, self._proposed = target_strength, proposed
        self._of_items = dict(rates)
        # A ranker that learned from histories which each end at their own moment gets such ones.
        self._shares_now = not np.isnan(self._of_items.pop("now"))

    def __call__(self, histories: Histories) -> Reading:
        events = histories.events
        moments = events.moments if self._shares_now else events.last_seconds
        pairs = _Pairs(events)
        of_pairs, of_users = self._of_pairs(pairs, moments), self._of_users(pairs, moments)

        def columns(shortlist: Shortlist) -> Columns:
            numbers = np.arange(1.0, len(pairs.items) + 1)
            places = shortlist.pick(pairs.users, pairs.items, numbers)[0].astype(np.int64)
            table = np.full((len(of_pairs), len(numbers) + 1), -1, np.float32)
            table[:, 1:] = list(of_pairs.values())
            own = dict(zip(of_pairs, table.take(places, 1), strict=True))
            own["own_relative"] = relative(own["own_weight"].clip(min=0))
            items = {name: values[shortlist.items] for name, values in self._of_items.items()}
            return own | items | {name: values[:, None] for name, values in of_users.items()}

        starts = pairs.users.searchsorted(np.arange(events.shape[0] + 1))
        best = strongest_places(of_pairs["own_weight"], starts, self._proposed)
        return Reading(columns, [(pairs.users[best], pairs.items[best])])

    def _of_pairs(self, pairs: "_Pairs", moments: Floats) -> dict[str, Floats]:
        events, ago = pairs.events, pairs.steps_ago
        days = np.nan_to_num(moments[events.users] - events.seconds) / DAY_SECONDS
        is_strong = _is_strong(events, self._target_strength)
        strong, weak = is_strong & pairs.is_new_step, events.is_like & ~is_strong
        orders, user_steps = pairs.sum(strong), pairs.user_steps[pairs.users]
        since = pairs.least(np.where(is_strong, days, np.inf))
        first = -pairs.least(np.where(is_strong, -days, np.inf))
        gap = np.where(orders > 1, (first - since) / (orders - 1).clip(min=1), np.nan)
        felt = np.where(strong, 1, weak * events.strengths / self._target_strength)
        steps_since_first = 1 - pairs.least(-ago)
        return {
            "own_weight": pairs.sum(
                felt * 0.5 ** np.minimum(days / 60, 30) * 0.99 ** np.minimum(ago, 500)
            ),
            "own_orders": orders,
            "own_steps": pairs.sum(pairs.is_new_step),
            "own_share": orders / user_steps,
            "own_share_since_first": orders / steps_since_first,
            "own_steps_ago": pairs.least(ago),
            "own_by_steps": pairs.sum(felt * _STEP_DECAY**ago),
            "own_days_since_seen": pairs.least(days),
            "own_days_since": np.where(orders > 0, since, np.nan),
            "own_gap": gap,
            "own_overdue": since / gap.clip(min=1e-3),
            "own_quantity": pairs.sum(is_strong * events.quantities) / orders.clip(min=1),
            "own_against": pairs.sum(~events.is_like),
            "own_strongest_weak": -pairs.least(-events.strengths * weak),
            **{
                f"own_{kind}_{half_life}d": pairs.sum(marks * 0.5 ** (days / half_life))
                for kind, marks in (("strong", strong), ("weak", weak))
                for half_life in _HALF_LIFE_DAYS
            },
        }

    def _of_users(self, pairs: "_Pairs", moments: Floats) -> dict[str, Floats]:
        events = pairs.unsorted
        distinct = np.bincount(pairs.users, minlength=events.shape[0])
        return {
            "user_steps": pairs.user_steps,
            "user_repeat_rate": 1 - distinct / events.lengths.clip(min=1),
            "user_days_away": np.nan_to_num(moments - events.last_seconds) / DAY_SECONDS,
        }


def _is_strong(events: Events, target_strength: float) -> Marks:
    return events.is_like & (events.strengths >= np.float32(target_strength))


class _Pairs:
    """Events in runs, one for each user and item."""

    def __init__(self, events: Events) -> None:
        cells = events.users * events.shape[1] + events.items
        # Within a step the strongest comes first, so that it is the one that counts.
        order = np.lexsort((-events.strengths, events.steps, cells))
        self.unsorted, self.events = events, events.keep(order)
        self.steps_ago = events.steps_ago[order]
        starts = changes(cells[order])
        self.is_new_step = starts | changes(self.steps_ago)
        self._starts = np.flatnonzero(starts)
        self.users, self.items = self.events.users[starts], self.events.items[starts]
        self.user_steps = np.bincount(events.users, changes(events.steps), events.shape[0])

    def sum(self, values: Floats | Marks) -> Floats:
        return np.asarray(np.add.reduceat(values.astype(float), self._starts))

    def least(self, values: Floats | Integers) -> Floats:
        return np.asarray(np.minimum.reduceat(values.astype(float), self._starts))
