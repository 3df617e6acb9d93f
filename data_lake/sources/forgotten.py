"""The people whose rows are never read again. The lake keeps only digests of their ids."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Self

import polars as pl

from winnowrec.data_lake.storage.files import read_record, write_atomically
from winnowrec.data_lake.storage.store import Lake

from .intake import Intake


@dataclass(frozen=True)
class Forgotten:
    digests: tuple[str, ...] = ()

    @classmethod
    def of(cls, lake: Lake, dataset: str) -> Self:
        path = _path(lake, dataset)
        return cls(tuple(read_record(path, json.loads)) if path.exists() else ())

    @classmethod
    def add(cls, lake: Lake, dataset: str, user_id: str) -> None:
        digests = {*cls.of(lake, dataset).digests, _digest(user_id)}
        write_atomically(_path(lake, dataset), json.dumps(sorted(digests)))

    def __contains__(self, user_id: str) -> bool:
        return _digest(user_id) in self.digests

    def unquoted(self, rejected: pl.DataFrame) -> pl.DataFrame:
        """Without the cells that the reasons quote. In a malformed row any cell may hold an id,
        or a part of one, which no digest would find."""
        if not self.digests:
            return rejected
        return rejected.with_columns(pl.col("reason").str.replace(r"(?s)^(\w+) '.*' ", "${1} "))

    def without(self, rows: pl.DataFrame, intake: Intake) -> pl.DataFrame:
        if not self.digests:
            return rows
        digests = set(self.digests)
        users = rows.select(person(rows.columns).unique().drop_nulls()).to_series().to_list()
        # `17850.0` is read as 17850, and may have been forgotten under either.
        theirs = [user for user in users if digests & {_digest(user), _digest(f"{user}.0")}]
        is_kept = person(rows.columns).is_in(theirs).not_().fill_null(True)
        return intake.kept(rows, is_kept, "rows of forgotten users")


def person(columns: Collection[str]) -> pl.Expr:
    """In a log without users, the sessions stand for them."""
    return pl.coalesce(name for name in ("user_id", "session_id") if name in columns)


def _digest(user_id: str) -> str:
    return sha256(user_id.encode()).hexdigest()


def _path(lake: Lake, dataset: str) -> Path:
    return lake.root / "forgotten" / f"{dataset}.json"
