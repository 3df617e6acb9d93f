"""Fill an empty DuckDB database with the catalog's tables and views."""

import glob
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from importlib.resources import files
from pathlib import Path
from typing import Any

import duckdb
import polars as pl

from winnowrec.data_lake.prepare.splits import SPLITS
from winnowrec.data_lake.records import answers
from winnowrec.data_lake.records.list_kinds import Kind
from winnowrec.data_lake.records.runs import Run, RunRecord, all_runs
from winnowrec.data_lake.records.serving import CHAMPION, Serving
from winnowrec.data_lake.records.stage_records import FeaturesRecord, InteractionsRecord
from winnowrec.data_lake.records.studies import (
    Study,
    all_studies,
    one_off_name,
    overrides_text,
    table_name,
)
from winnowrec.data_lake.storage.current import Current
from winnowrec.data_lake.storage.store import Artifact, Lake

from .served import Served

_TABLES = "tables.sql"
_READ_BY_OTHER_VIEWS = "comparisons.sql"
_OF_DATASETS = ("events", "interactions", "items", "features", "item_neighbours", "user_neighbours")
_OF_PUBLICATIONS = ("past_recommendations", "later_sales", "bestsellers")
_OF_STUDIES = (
    "robustness", "ablation", "sensitivity", "tuning", "leaderboard", "searches", "search_tests",
    "failed_trials",
)  # fmt: skip
_ONE_OFF_TWIN = """
    CREATE TABLE one_off_{0} AS SELECT NULL::JSON AS overrides, * NOT LIKE 'is_current' FROM {0};
    COMMENT ON TABLE one_off_{0} IS 'One row as in {0}, of a sweep with one-off settings.';"""


def schema() -> str:
    """The tables, and each ready query as a view whose comment is the file's first line."""
    queries = {f.name: f.read_text("utf-8") for f in (files(__package__) / "queries").iterdir()}
    statements = [queries.pop(_TABLES), *map(_ONE_OFF_TWIN.format, _OF_STUDIES)]
    for file in sorted(queries, key=lambda file: (file != _READ_BY_OTHER_VIEWS, file)):
        query = queries[file]
        name, comment = file.removesuffix(".sql"), query.partition("\n")[0].removeprefix("-- ")
        statements += [f"CREATE VIEW {name} AS\n{query};", _comment_on_view(name, comment)]
    return "\n".join(statements)


def fill(database: duckdb.DuckDBPyConnection, lake: Lake) -> None:
    database.execute(schema())
    datasets = {c.dataset: c.artifacts() for c in Current.all_in(lake)}
    _fill_datasets(database, datasets)
    _fill_runs(database, all_runs(lake))
    _fill_serving(database, lake)
    if answers.any_in(lake):
        _replace_with_view(database, "answers", [_answers(lake)])
    current = {artifact.key for artifacts in datasets.values() for artifact in artifacts.values()}
    for study in all_studies(lake):
        _fill_study(database, study, current)


def _fill_datasets(
    database: duckdb.DuckDBPyConnection, datasets: dict[str, dict[str, Artifact]]
) -> None:
    summaries, modalities = [], []
    for dataset, current in datasets.items():
        for name, artifact in current.items():
            if name == "interactions":
                rows = dict(InteractionsRecord.of(artifact), dataset=dataset)
                summaries.append(rows | {f"{s}_rows": rows[s] for s in SPLITS.categories})
            elif artifact.has_table("features"):
                record, modality = FeaturesRecord.of(artifact), name.removesuffix("_features")
                row = dict(record, dataset=dataset, modality=modality, items=record.present)
                modalities.append(row)
    _insert(database, "datasets", summaries)
    _insert(database, "modalities", modalities)
    for name in (*_OF_DATASETS, "rejected_rows"):
        selects = [
            f"SELECT {quoted(dataset)} AS dataset, * FROM {_parquet(paths)}"
            for dataset, current in datasets.items()
            for artifact in current.values()
            if (artifact.stage == "raw_data") == (name == "rejected_rows")
            and (paths := _paths([artifact], name))
        ]
        _replace_with_view(database, name, selects)


def _fill_runs(database: duckdb.DuckDBPyConnection, runs: list[Run]) -> None:
    _insert(database, "runs", [_run_row(run) for run in runs])
    clean = [vars(run.record) | {"source": "clean"} for run in runs if run.is_current]
    _insert(database, "compared_runs", clean)
    epochs = [
        {"run_id": record.run_id, "objective": record.epoch_objective, **row}
        for record in (run.record for run in runs)
        for row in record.epochs
    ]
    _insert(database, "epochs", epochs)
    for name, is_current in (("metrics", True), ("trial_metrics", False)):
        columns, rows = set(database.table(name).columns), []
        for record in (run.record for run in runs if run.is_current == is_current):
            shared = {field: value for field, value in vars(record).items() if field in columns}
            rows += [shared | row for row in record.metrics]
        _insert(database, name, rows)
    for name in ("rankings", "denoised_features", "user_metrics", "group_metrics"):
        paths = _paths((run.artifact for run in runs), name)
        _replace_with_view(database, name, [f"FROM {_parquet(paths)}"] if paths else [])


def _fill_serving(database: duckdb.DuckDBPyConnection, lake: Lake) -> None:
    views: dict[str, list[str]] = defaultdict(list)
    for serving in Serving.all_in(lake):
        served, dataset = Served.of(serving), {"dataset": serving.dataset}
        state = served.state
        _insert(database, "promotions", [dataset | row.model_dump() for row in state.decisions])
        _insert(database, "drops", [dataset | file.model_dump() for file in state.feed_files])
        _insert(database, "publications", [dataset | row for row in served.publication_rows()])
        champions = [lake.find(CHAMPION, key) for key in dict.fromkeys(state.champions)]
        rows = [_run_row(Run(a, RunRecord.of(a), is_current=False)) for a in champions if a]
        _insert(database, "runs", rows)
        for name, source in _served_sources(served):
            views[name].append(f"SELECT {quoted(serving.dataset)} AS dataset, * FROM {source}")
    for name, selects in views.items():
        _replace_with_view(database, name, selects)


def _served_sources(served: Served) -> Iterator[tuple[str, str]]:
    """Each view's name, and what it selects from."""
    for name in (*(kind.table for kind in Kind), *_OF_PUBLICATIONS):
        if paths := _paths(served.results, name):
            yield name, _parquet(paths)
    if all(stock := [_paths(served.results, name) for name in ("items", "offered")]):
        items, offered = map(_parquet, stock)
        is_offered = f"item_id IN (SELECT item_id FROM {offered})"
        yield "availability", f"(SELECT *, {is_offered} AS is_available FROM {items})"


def _fill_study(database: duckdb.DuckDBPyConnection, study: Study, current: set[str]) -> None:
    shared = {name: vars(study)[name] for name in ("dataset", "dataset_version", "experiment")}
    shared |= {"overrides": overrides_text(study.overrides)}
    standing = {model for model, keys in study.clean_runs.items() if current.intersection(keys)}
    tables = {
        study.experiment: [row | {"is_current": row["model"] in standing} for row in study.rows],
        "search_tests": study.comparisons,
        "failed_trials": study.failures,
    }
    for name, rows in tables.items():
        _insert(database, table_name(name, study.overrides), [shared | row for row in rows])
    if study.experiment == "leaderboard":
        shared["source"] = one_off_name(study.overrides) if study.overrides else study.experiment
        models = {run_id: row["model"] for row in study.rows for run_id in row["run_ids"]}
        rows = [shared | {"run_id": run_id, "model": model} for run_id, model in models.items()]
        _insert(database, "compared_runs", rows)


def _answers(lake: Lake) -> str:
    """Reads the files at each query, so that an answer needs no new catalog.

    For older clients: up to 1.3 have no WITH ORDINALITY, 1.4 loses a nested WITH, and in 1.0
    `map[key]` is a list.
    """
    pattern = quoted(f"{glob.escape(str(lake.root))}/{answers.FILES}")
    return f"""
        SELECT *, past.answered_at AS answered_at, map_extract(past.answers, item_id)[1] AS liked
        FROM (
            SELECT *, unnest(past.shown) AS item_id, generate_subscripts(past.shown, 1) AS rank
            FROM (
                SELECT *, unnest(rounds) AS past, generate_subscripts(rounds, 1) AS round
                FROM read_json({pattern}, hive_partitioning = false, columns = {{
                    search_id: 'VARCHAR', dataset: 'VARCHAR', user_id: 'VARCHAR', query: 'VARCHAR',
                    method: 'VARCHAR', rounds: 'STRUCT(
                        shown VARCHAR[], answers MAP(VARCHAR, BOOLEAN), answered_at TIMESTAMP
                    )[]'
                }})
            )
        )
        WHERE past.answered_at IS NOT NULL"""


def _run_row(run: Run) -> dict[str, Any]:
    record = run.record
    experiment = "robustness" if record.noise else record.experiment
    other = experiment or ("override" if record.overrides else "superseded")
    return vars(record) | {
        "purpose": "clean" if run.is_current else other,
        "best_valid_score": record.valid_score,
        "corruption": record.noise and json.dumps(vars(record.noise)),
        "config": json.dumps(record.config),
        "overrides": json.dumps(record.overrides),
        "finished_at": record.finished_at.replace(tzinfo=None),
    }


def _insert(database: duckdb.DuckDBPyConnection, name: str, rows: list[dict[str, Any]]) -> None:
    """Each row has the table's columns, and may have more."""
    if rows:
        columns = {column: [row[column] for row in rows] for column in database.table(name).columns}
        database.from_arrow(pl.DataFrame(columns, strict=False).to_arrow()).insert_into(name)


def _replace_with_view(database: duckdb.DuckDBPyConnection, name: str, selects: list[str]) -> None:
    if not selects:
        return
    table = database.table(name)
    shape = zip(table.columns, table.types, strict=True)
    columns = ", ".join(f'"{column}"::{kind} AS "{column}"' for column, kind in shape)
    query = "SELECT comment FROM duckdb_tables() WHERE table_name = ?"
    [(comment,)] = database.execute(
        f"{query} AND database_name = current_database()", [name]
    ).fetchall()
    # A stored table has only the columns that its source has.
    none = ", ".join(f'NULL AS "{column}"' for column in table.columns)
    completed = (
        f"FROM ({select}) UNION ALL BY NAME (SELECT {none} WHERE false)" for select in selects
    )
    union = " UNION ALL ".join(f"SELECT {columns} FROM ({select})" for select in completed)
    database.execute(f"DROP TABLE {name}; CREATE VIEW {name} AS {union}")
    database.execute(_comment_on_view(name, comment))


def _comment_on_view(name: str, comment: str) -> str:
    return f"COMMENT ON VIEW {name} IS {quoted(comment)};"


def _paths(artifacts: Iterable[Artifact], name: str) -> list[Path]:
    return [a.table_path(name) for a in artifacts if a.has_table(name)]


def _parquet(paths: list[Path]) -> str:
    listed = ", ".join(quoted(glob.escape(str(path))) for path in paths)
    return f"read_parquet([{listed}], hive_partitioning = false)"


def quoted(text: str) -> str:
    """As an SQL string, for the statements that take no parameters."""
    return "'" + text.replace("'", "''") + "'"
