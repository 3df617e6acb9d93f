"""The events that candidates are validated on: the newest, if enough users are known."""

from dataclasses import replace

import polars as pl

from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.prepare.event_log import PAIR, EventLog
from winnowrec.data_lake.prepare.event_splits import Splitter
from winnowrec.data_lake.prepare.splits import SplitMethod
from winnowrec.data_lake.records.stage_records import SplitRecord

_TRIED_PERCENTAGES = (5, 10, 20)
_OF_A_USER = 10


def with_window(
    log: EventLog, rules: SplitRecord, least_users: int
) -> tuple[EventLog, SplitRecord]:
    """The window is `valid` and all other events `train`. The rules say by which method."""

    def held_out(method: SplitMethod, share: float) -> tuple[EventLog, SplitRecord]:
        own = rules.model_copy(update={"split_method": method})
        events = Splitter(own, (100 - share, share / 2, share / 2)).split(log).events
        return replace(
            log, events=events.with_columns(pl.col("split").replace("test", "valid"))
        ), own

    is_timed = not log.events["timestamp"].null_count()
    for percentage in _TRIED_PERCENTAGES if is_timed else ():
        if _known_users(*(found := held_out("time", percentage))) >= least_users:
            return found
    if not _known_users(*(found := held_out("user-time" if is_timed else "random", _OF_A_USER))):
        raise InputError("No user has a like beside another row, so no model can be evaluated yet.")
    return found


def _known_users(log: EventLog, rules: SplitRecord) -> int:
    """Those with a target in the window and an event before it."""
    trains, threshold = pl.col("split") == "train", rules.like_threshold
    is_target = pl.col("strength") >= rules.target_strength
    if threshold is not None:
        is_target &= (pl.col("rating") >= threshold).fill_null(True)
    if not rules.counts_repeats:
        is_target &= ~PAIR.is_in(PAIR.filter(trains, pl.col("strength") != 0).implode())
    users = pl.col("user_id").filter(is_target, ~trains, "is_known").unique()
    are_known = users.is_in(pl.col("user_id").filter(trains).implode())
    return int(log.events.select(are_known.sum()).item())
