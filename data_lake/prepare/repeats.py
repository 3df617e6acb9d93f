"""Whether repeats count: they do where validation shows that users come back to items."""

from collections.abc import Callable
from typing import NamedTuple

import polars as pl

from winnowrec.data_lake.records.stage_records import SplitRecord

from .event_log import PAIR, EventLog

_LEAST_SHARE = 0.05
_TRAINS = pl.col("split") == "train"
_IS_REPEAT = PAIR.is_in(PAIR.filter(_TRAINS, pl.col("strength") != 0).implode())


class Decided(NamedTuple):
    log: EventLog
    rules: SplitRecord
    notes: list[str]


def split_and_decide(
    log: EventLog,
    split: Callable[[EventLog, SplitRecord], EventLog],
    rules: SplitRecord,
    stated: bool | None,
) -> Decided:
    """The split log, and `rules` with `allow_repeats` as `stated`, or else as the data says."""

    def with_repeats(allowed: bool, *notes: str) -> Decided:
        own = rules.model_copy(update={"allow_repeats": allowed})
        return Decided(split(log, own), own, list(notes))

    if stated is not None or rules.splits_pairs:
        return with_repeats(bool(stated))
    # Spares a second split, where both would be the same.
    if log.events.select(PAIR.filter("is_known").is_unique().all()).item():
        return with_repeats(False, _note(0))
    tried = with_repeats(True)
    is_target = is_validation_target(tried.rules)
    share = tried.log.events.select(_IS_REPEAT.filter(is_target).mean()).item() or 0
    if share >= _LEAST_SHARE:
        return tried._replace(notes=[_note(share)])
    del tried
    return with_repeats(False, _note(share))


def is_validation_target(rules: SplitRecord) -> pl.Expr:
    """Marks the validation events that a model is asked for. Their users have training events."""
    marks = (pl.col("split") == "valid") & (pl.col("strength") >= rules.target_strength)
    marks &= pl.col("is_known") & pl.col("user_id").is_in(
        pl.col("user_id").filter(_TRAINS).unique().implode()
    )
    if rules.like_threshold is not None:
        marks &= (pl.col("rating") >= rules.like_threshold).fill_null(True)
    return marks if rules.counts_repeats else marks & ~_IS_REPEAT


def _note(share: float) -> str:
    counts = share >= _LEAST_SHARE
    return (
        f"Repeats {'count' if counts else 'do not count'}: {share:.1%} of the validation targets "
        f"are items that their user had met before. To overrule that: "
        f"--set allow_repeats={'false' if counts else 'true'}"
    )
