"""Fill an empty DuckDB database with the catalog's tables and views."""

import glob
import json
from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path
from typing import Any

import duckdb
import polars as pl

from .current import Current
from .runs import Run, all_runs
from .store import Artifact, Lake


def schema() -> str:
    return files(__package__).joinpath("queries/tables.sql").read_text("utf-8")


def fill(database: duckdb.DuckDBPyConnection, lake: Lake) -> None:
    database.execute(schema())
    _fill_datasets(database, {c.dataset: c.artifacts() for c in Current.all_in(lake)})
    _fill_runs(database, all_runs(lake))


def _fill_datasets(
    database: duckdb.DuckDBPyConnection, datasets: dict[str, dict[str, Artifact]]
) -> None:
    summaries = [
        {"dataset": dataset, **current["interactions"].facts}
        for dataset, current in datasets.items()
        if "interactions" in current
    ]
    _insert(database, "datasets", summaries)
    for name in ("interactions", "items", "features", "item_neighbours"):
        selects = [
            f"SELECT {quoted(dataset)} AS dataset, * FROM {_parquet(paths)}"
            for dataset, current in datasets.items()
            for artifact in current.values()
            if artifact.stage != "raw_data" and (paths := _paths([artifact], name))
        ]
        _replace_with_view(database, name, selects)


def _fill_runs(database: duckdb.DuckDBPyConnection, runs: list[Run]) -> None:
    _insert(database, "runs", [_run_row(run) for run in runs])
    epochs = [{"run_id": run.record.run_id, **row} for run in runs for row in run.record.epochs]
    _insert(database, "epochs", epochs)
    for name, is_current in (("metrics", True), ("trial_metrics", False)):
        records = [run.record for run in runs if run.is_current == is_current]
        _insert(
            database, name, [vars(record) | row for record in records for row in record.metrics]
        )
    for name in ("rankings", "denoised_features"):
        paths = _paths((run.artifact for run in runs), name)
        _replace_with_view(database, name, [f"FROM {_parquet(paths)}"] if paths else [])


def _run_row(run: Run) -> dict[str, Any]:
    record = run.record
    return vars(record) | {
        "purpose": "clean" if run.is_current else "override" if record.overrides else "superseded",
        "config": json.dumps(record.config),
        "overrides": json.dumps(record.overrides),
        "finished_at": record.finished,
    }


def _insert(database: duckdb.DuckDBPyConnection, name: str, rows: list[dict[str, Any]]) -> None:
    """Each row has the table's columns, and may have more."""
    if rows:
        columns = {column: [row[column] for row in rows] for column in database.table(name).columns}
        database.from_arrow(pl.DataFrame(columns).to_arrow()).insert_into(name)


def _replace_with_view(database: duckdb.DuckDBPyConnection, name: str, selects: list[str]) -> None:
    if not selects:
        return
    table = database.table(name)
    shape = zip(table.columns, table.types, strict=True)
    columns = ", ".join(f'"{column}"::{kind} AS "{column}"' for column, kind in shape)
    query = "SELECT comment FROM duckdb_tables() WHERE table_name = ?"
    [(comment,)] = database.execute(query, [name]).fetchall()
    union = " UNION ALL ".join(f"SELECT {columns} FROM ({select})" for select in selects)
    database.execute(f"DROP TABLE {name}; CREATE VIEW {name} AS {union}")
    database.execute(f"COMMENT ON VIEW {name} IS {quoted(comment)}")


def _paths(artifacts: Iterable[Artifact], name: str) -> list[Path]:
    return [a.table_path(name) for a in artifacts if a.has_table(name)]


def _parquet(paths: list[Path]) -> str:
    listed = ", ".join(quoted(glob.escape(str(path))) for path in paths)
    return f"read_parquet([{listed}], hive_partitioning = false)"


def quoted(text: str) -> str:
    """As an SQL string, for the statements that take no parameters."""
    return "'" + text.replace("'", "''") + "'"
