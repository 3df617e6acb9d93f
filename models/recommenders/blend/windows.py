"""Earlier moments in the training rows, each with what came next: more cases for the ranker."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch

from winnowrec.models.data import TrainingData
from winnowrec.models.evaluation import Evaluator
from winnowrec.models.events import Events, Marks
from winnowrec.models.sparse import SparseMatrix

# As shares of the events, so that a window overlaps the next.
_SHARE, _STRIDE = 0.1, 0.07


def earlier_windows(data: TrainingData, count: int) -> Iterator[tuple[TrainingData, Evaluator]]:
    """Oldest first. There are none unless all histories end at one moment."""
    events = data.events
    for back in reversed(range(0 if np.isnan(events.now) else count)):
        late = 1 - back * _STRIDE
        start, end = np.nanquantile(events.seconds, [late - _SHARE, late])
        past = as_it_was(data, start)
        is_target = events.is_like & (events.strengths >= np.float32(data.target_strength))
        is_target &= (events.seconds > start) & (events.seconds <= end)
        targets = _pairs(events, is_target & (past.events.lengths > 0)[events.users], data.device)
        window = evaluator_after(past, targets)
        if len(window.users) and len(past.likes.columns):
            yield past, window


def evaluator_after(data: TrainingData, likes: SparseMatrix) -> Evaluator:
    """Of the likes that followed the training rows. One that cannot be ranked is no target."""
    seen = data.seen
    seen = seen.keep(~data.likes.has(seen.rows, seen.columns)) if data.counts_repeats else seen
    targets = likes.keep(~seen.has(likes.rows, likes.columns))
    return Evaluator(targets, seen, torch.ones(data.items, dtype=torch.bool, device=data.device))


def as_it_was(data: TrainingData, seconds: float) -> TrainingData:
    """With the events up to that moment."""
    events = replace(data.events.keep(data.events.seconds <= seconds), now=seconds)
    likes, seen = (
        _pairs(events, marks, data.device) for marks in (events.is_like, events.users >= 0)
    )
    return TrainingData(
        likes,
        seen,
        data.modalities,
        forecasting=True,
        load_events=lambda: events,
        counts_repeats=data.counts_repeats,
        target_strength=data.target_strength,
    )


def _pairs(events: Events, marks: Marks, device: torch.device) -> SparseMatrix:
    """Users × items: each pair with a marked event, in the order of their latest."""
    users, items = events.users[marks], events.items[marks]
    from_end = np.unique((users * events.shape[1] + items)[::-1], return_index=True)[1]
    latest = np.sort(len(users) - 1 - from_end)
    rows, columns = (torch.tensor(each[latest], device=device) for each in (users, items))
    return SparseMatrix.from_entries(rows, columns, events.shape)
