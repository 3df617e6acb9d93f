"""Served lists as files: Parquet, which is exact, and CSV, in which ids stay text."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from winnowrec.data_lake.spreadsheets import as_text
from winnowrec.data_lake.storage.store import Artifact

from .list_kinds import Kind
from .rules import Rules, as_json, read_rules

_RULES = "rules.json"


def write(lists: pl.LazyFrame, kind: Kind, folder: Path) -> pl.LazyFrame:
    """A batch at a time. Returns what was written."""
    lists.sink_parquet(path := folder / f"{kind.table}.parquet")
    written = pl.scan_parquet(path, glob=False, hive_partitioning=False)
    write_csv(written, path.with_suffix(".csv"))
    return written


def write_csv(lists: pl.LazyFrame, path: Path) -> None:
    lists.with_columns(as_text(pl.col("^(user|item|for_item)_id$"))).sink_csv(path)


def write_rules(rules: Sequence[Rules], folder: Path) -> None:
    if rules:
        (folder / _RULES).write_text(as_json(rules), "utf-8")


def rules_of(lists: Artifact) -> list[Rules]:
    """The standing ones that the lists were made under."""
    return read_rules((lists.folder / _RULES).read_text("utf-8")) if _RULES in lists.files else []
