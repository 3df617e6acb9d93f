"""Served lists as files: Parquet, which is exact, and CSV, in which ids stay text."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from winnowrec.data_lake.spreadsheets import as_text
from winnowrec.data_lake.storage.store import Artifact

from .list_kinds import Kind
from .rules import Rules, as_json, read_rules

_RULES = "rules.json"


def write(lists: pl.DataFrame, kind: Kind, folder: Path) -> None:
    lists.write_parquet(folder / f"{kind.table}.parquet")
    write_csv(lists, folder / f"{kind.table}.csv")


def write_csv(lists: pl.DataFrame, path: Path) -> None:
    ids = lists.select("^(user|item|for_item)_id$")
    lists.with_columns(map(as_text, ids)).write_csv(path)


def write_rules(rules: Sequence[Rules], folder: Path) -> None:
    if rules:
        (folder / _RULES).write_text(as_json(rules), "utf-8")


def rules_of(lists: Artifact) -> list[Rules]:
    """The standing ones that the lists were made under."""
    return read_rules((lists.folder / _RULES).read_text("utf-8")) if _RULES in lists.files else []
