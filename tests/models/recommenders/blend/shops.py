"""Event logs with planted patterns."""

from dataclasses import replace

import numpy as np
import torch

from tests.models.planted import matrix
from winnowrec.models.data import TrainingData
from winnowrec.models.device import pick_device
from winnowrec.models.evaluation import Evaluator
from winnowrec.models.events import DAY_SECONDS, Events
from winnowrec.models.recommenders.blend.windows import as_it_was
from winnowrec.models.sparse import SparseMatrix

START = 1.7e9


def events_of(rows, users, items, today=np.nan):
    """From (user, item, day), or those and a strength. What a user does in a day is one order."""
    rows = sorted(((*row, 1)[:4] for row in rows), key=lambda row: (row[0], row[2]))
    who, what, days, strengths = (np.array(column) for column in zip(*rows, strict=True))
    plain = Events.plain((users, items), who, what, START + days * DAY_SECONDS, strengths > 0)
    return replace(plain, strengths=strengths.astype(np.float32), now=START + today * DAY_SECONDS)


def data_of(events, repeats=True):
    nothing = SparseMatrix.empty(events.shape, pick_device())
    whole = TrainingData(nothing, nothing, load_events=lambda: events, counts_repeats=repeats)
    return as_it_was(whole, events.now)


def window_of(rows, data):
    wanted = [set() for _ in range(data.users)]
    for user, item, *_ in rows:
        wanted[user].add(item)
    targets = matrix([sorted(items) for items in wanted], data.items, data.device)
    seen = matrix([[]] * data.users, data.items, data.device) if data.counts_repeats else data.seen
    everything = torch.ones(data.items, dtype=torch.bool, device=data.device)
    return Evaluator(targets, seen, everything, ("recall", 3))


def refill_shop(users=150, items=120):
    """Each user has 8 items, and buys each again every 80 days: only its time tells which is due.

    Gives the data, the next 10 days and the 10 days after those, with the history until then.
    """
    random = np.random.default_rng(0)
    rows = [
        (user, item, day)
        for user in range(users)
        for item in random.choice(items, 8, replace=False)
        for day in range(random.integers(80), 340, 80)
    ]

    def at(today):
        data = data_of(events_of([r for r in rows if r[2] <= today], users, items, today))
        return data, window_of([r for r in rows if today < r[2] <= today + 10], data)

    return at(300), at(310)


def chains(users=200, items=60, length=12):
    """Item i is followed by item i + 7. Gives the data, and each user's next item."""
    paths = [np.random.default_rng(0).integers(items, size=users)]
    for _ in range(length):
        paths.append((paths[-1] + 7) % items)
    rows = [(user, path[user], day) for day, path in enumerate(paths) for user in range(users)]
    events = events_of(rows[:-users], users, items, length)
    data = replace(data_of(events, repeats=False), load_events=lambda: replace(events, now=np.nan))
    return data, window_of(rows[-users:], data)
