"""The events that candidates are validated on: the newest, if enough users are known."""

from dataclasses import replace
from itertools import product

import polars as pl

from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.prepare.event_log import EventLog
from winnowrec.data_lake.prepare.event_splits import Splitter
from winnowrec.data_lake.prepare.repeats import is_validation_target, split_and_decide
from winnowrec.data_lake.prepare.splits import SplitMethod
from winnowrec.data_lake.records.stage_records import SplitRecord

_TRIED_PERCENTAGES = (5, 10, 20)
_OF_A_USER = 10


def with_window(
    log: EventLog, rules: SplitRecord, least_users: int, allow_repeats: bool | None = None
) -> tuple[EventLog, SplitRecord]:
    """The window is `valid` and all other events `train`.

    The rules say by which method, and whether repeats count. Unless `allow_repeats` is given, the
    window itself decides that.
    """

    def held_out(
        method: SplitMethod, share: float, counts_weak: bool
    ) -> tuple[EventLog, SplitRecord]:
        def split(log: EventLog, rules: SplitRecord) -> EventLog:
            shares = 100 - share, share / 2, share / 2
            events = Splitter(rules, shares, counts_weak=counts_weak).split(log).events
            return replace(
                log, events=events.with_columns(pl.col("split").replace("test", "valid"))
            )

        own = rules.model_copy(update={"split_method": method})
        return split_and_decide(log, split, own, allow_repeats)[:2]

    is_timed = not log.events["timestamp"].null_count()
    # Where views begin late, as live ones do beside an export of orders, they crowd targets out.
    has_weak = log.events["strength"].is_between(0, rules.target_strength, "none").any()
    countings = (True, False)[: 1 + has_weak]
    for counts_weak, percentage in product(countings, _TRIED_PERCENTAGES) if is_timed else ():
        if _known_users(*(found := held_out("time", percentage, counts_weak))) >= least_users:
            return found
    others = (held_out("user-time" if is_timed else "random", _OF_A_USER, one) for one in countings)
    if not _known_users(*(found := max(others, key=lambda one: _known_users(*one)))):
        raise InputError("No user has a like beside another row, so no model can be evaluated yet.")
    return found


def _known_users(log: EventLog, rules: SplitRecord) -> int:
    """Those with a target in the window and an event before it."""
    users = pl.col("user_id").filter(is_validation_target(rules))
    return int(log.events.select(users.n_unique()).item())
