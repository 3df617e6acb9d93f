"""Who counts as a user, where the whole log shows more than one row can."""

import polars as pl

from winnowrec.data_lake.errors import InputError

_FEW = 20
_PLACEHOLDERS, _TIMES_THE_NEXT = ("0", "-1"), 5


def with_people(rows: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """And what is to be said of any change."""
    notes = []
    counts = rows["user_id"].drop_nulls().value_counts()
    busiest = [*counts.top_k(2, by="count").sort("count", descending=True).rows(), ("", 0), ("", 0)]
    (user, count), (_, next_count) = busiest[:2]
    if user in _PLACEHOLDERS and count >= max(_FEW, _TIMES_THE_NEXT * next_count):
        rows = rows.with_columns(pl.col("user_id").replace(user, None))
        notes.append(f"The user {user} has far more rows than any other, so it stands for guests.")
    if sessions_stand_for_users(rows):
        rows = rows.with_columns(pl.coalesce("user_id", "session_id"))
        notes.append("Few rows or none have a user, so each guest's session stands for one.")
    if not rows["user_id"].count():
        raise InputError(
            "No row has a user or a session. Name the column: --map user_id=COLUMN, or to take "
            "each order for a visit of its own, --map session_id=COLUMN."
        )
    return rows, notes


def sessions_stand_for_users(rows: pl.DataFrame) -> bool:
    users = rows["user_id"].drop_nulls()
    return "session_id" in rows and _FEW * len(users) < len(rows) and users.n_unique() < _FEW
