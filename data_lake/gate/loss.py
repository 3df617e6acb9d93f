"""How much of a dataset has gone between two readings."""

from dataclasses import dataclass

import polars as pl


@dataclass(frozen=True)
class Loss:
    rows: int
    of_rows: int
    users: int
    of_users: int

    @classmethod
    def between(cls, then: pl.DataFrame, now: pl.DataFrame) -> Loss:
        """Of two `interactions` tables."""
        had, have = (rows.group_by("user_id").agg(pl.max("timestamp")) for rows in (then, now))
        is_aged = pl.col("timestamp") < pl.lit(now["timestamp"].min(), pl.Datetime("us"))
        lost_rows = _gone(then, now, ["user_id", "item_id"], is_aged)
        return cls(lost_rows, len(then), _gone(had, have, ["user_id"], is_aged), len(had))

    @property
    def share(self) -> float:
        return max(self.rows / self.of_rows, self.users / self.of_users)

    def __str__(self) -> str:
        return (
            f"{self.rows:,} of {self.of_rows:,} rows and {self.users:,} of {self.of_users:,} users"
        )


def _gone(then: pl.DataFrame, now: pl.DataFrame, key: list[str], is_aged: pl.Expr) -> int:
    """An export of the last n days moves on, so what is new makes up for what has aged out."""
    missing = then.join(now, key, "anti")
    arrived = len(now) - len(then) + len(missing)
    return len(missing) - min(len(missing.filter(is_aged)), arrived)
