"""Served lists as files: Parquet, which is exact, and CSV, in which ids stay text."""

from pathlib import Path

import polars as pl

from winnowrec.data_lake.spreadsheets import as_text


def write(lists: pl.DataFrame, folder: Path) -> None:
    lists.write_parquet(folder / "recommendations.parquet")
    write_csv(lists, folder / "recommendations.csv")


def write_csv(lists: pl.DataFrame, path: Path) -> None:
    lists.with_columns(as_text(lists[name]) for name in ("user_id", "item_id")).write_csv(path)
