"""Served lists as files: Parquet, which is exact, and CSV, in which ids stay text."""

from pathlib import Path

import polars as pl

from winnowrec.data_lake.spreadsheets import as_text

from .list_kinds import Kind


def write(lists: pl.DataFrame, kind: Kind, folder: Path) -> None:
    lists.write_parquet(folder / f"{kind.table}.parquet")
    write_csv(lists, folder / f"{kind.table}.csv")


def write_csv(lists: pl.DataFrame, path: Path) -> None:
    ids = lists.select("^(user|item|for_item)_id$")
    lists.with_columns(map(as_text, ids)).write_csv(path)
