"""The people whose rows are never read again. The lake keeps only digests of their ids."""

import json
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
        theirs = [user for user in rows["user_id"].unique().to_list() if _digest(user) in digests]
        return intake.kept(rows, ~pl.col("user_id").is_in(theirs), "rows of forgotten users")


def _digest(user_id: str) -> str:
    return sha256(user_id.encode()).hexdigest()


def _path(lake: Lake, dataset: str) -> Path:
    return lake.root / "forgotten" / f"{dataset}.json"
