"""The rows that candidates for serving are validated on: the newest, if enough users are known."""

import polars as pl

from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.prepare import splits

_TRIED_PERCENTAGES = (5, 10, 20)
_OF_A_USER = 10


def with_window(rows: pl.DataFrame, least_users: int) -> tuple[pl.DataFrame, splits.SplitMethod]:
    """`rows` with the window as `valid` and all others as `train`; and by which rule."""
    is_timed = not rows["timestamp"].null_count()
    for percentage in _TRIED_PERCENTAGES if is_timed else ():
        if _known_users(found := _held_out(rows, "time", percentage)) >= least_users:
            return found, "time"
    method: splits.SplitMethod = "user-time" if is_timed else "random"
    if not _known_users(found := _held_out(rows, method, _OF_A_USER)):
        raise InputError("No user has a like beside another row, so no model can be evaluated yet.")
    return found, method


def _known_users(rows: pl.DataFrame) -> int:
    """Those with a like in the window and a row before it."""
    trains = pl.col("split") == "train"
    likes = rows.filter(trains.any().over("user_id"), ~trains, "is_positive")
    return likes["user_id"].n_unique()


def _held_out(rows: pl.DataFrame, method: splits.SplitMethod, percentage: float) -> pl.DataFrame:
    split = splits.assign(rows, method, (100 - percentage, percentage / 2, percentage / 2), 0)
    return rows.with_columns(split.replace("test", "valid"))
