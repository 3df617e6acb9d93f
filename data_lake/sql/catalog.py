"""Publish `results.duckdb`, and query it.

Any open shell blocks DuckDB's writers, so a published file is never changed: each publication is
a new generation, and a link is swapped to it.
"""

import json
import logging
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import duckdb
import polars as pl

from winnowrec.data_lake.errors import InputError, naming_a_full_disk
from winnowrec.data_lake.records import answers, runs
from winnowrec.data_lake.records.serving import Serving
from winnowrec.data_lake.records.studies import study_files
from winnowrec.data_lake.storage import files
from winnowrec.data_lake.storage.current import Current
from winnowrec.data_lake.storage.damage import read_or_mend
from winnowrec.data_lake.storage.store import Artifact, Lake

from . import catalog_tables
from .served import Served

FILE_NAME = "results.duckdb"
_RECEIPT = "published.json"
# Older clients can open this format.
_STORAGE = "(STORAGE_VERSION 'v1.0.0')"
_NOT_IN_POLARS = re.compile(r"\b(INTERVAL|UNION|BIGNUM|BIT|VARIANT|TIME WITH)\b")

_log = logging.getLogger(__name__)


def publish(lake: Lake, *, force: bool = False) -> Path:
    """Bring the catalog up to date, which costs nearly nothing if it is. Returns its real path."""
    link = lake.root / FILE_NAME
    if not force and _is_up_to_date(lake, link):
        return link.resolve()
    with lake.lock("catalog"), naming_a_full_disk(lake.root):
        _set_copy_aside(lake, link)
        state, previous = _state(lake), link.resolve().parent
        generations = sorted(lake.folder("catalog").glob("[0-9]*"))
        number = int(generations[-1].name) + 1 if generations else 1
        draft = lake.folder("catalog") / "draft"
        try:
            _build(lake, draft, state)
        except duckdb.Error:  # a view's file cannot be read
            _build(_WithoutDamage(lake.root), draft, _until_a_rebuild(lake, state))
        generation = draft.rename(draft.with_name(f"{number:08}"))
        files.point_link(link, generation / FILE_NAME)
        _tidy(generations, previous)
        return generation / FILE_NAME


def query(lake: Lake, sql: str, parameters: dict[str, object] | None = None) -> pl.DataFrame:
    """The result of the last statement. The catalog is opened read-only."""
    try:
        return read_or_mend(
            lambda: _result(lake, sql, parameters), lambda: publish(lake, force=True)
        )
    except duckdb.Error as error:
        remedy = "SHOW TABLES lists the tables; DESCRIBE, their columns."
        if str(lake.root / "stages") in str(error):
            remedy = "`winnowrec run NAME` rebuilds a damaged file of the lake."
        raise InputError(f"{error}\n{remedy}") from error


def shown_results(lake: Lake) -> set[str]:
    """The keys that the views of any remaining generation read, such as an open shell's."""
    receipts = map(_receipt, lake.root.glob("catalog/[0-9]*"))
    return {key for receipt in receipts for key in receipt.get("shown", [])}


def _result(lake: Lake, sql: str, parameters: dict[str, object] | None) -> pl.DataFrame:
    with _connect(lake) as database:
        result = database.sql(sql, params=parameters)
        if result is None:
            return pl.DataFrame()
        kinds = enumerate(map(str, result.types), 1)
        casts = [f"#{n}::VARCHAR" if _NOT_IN_POLARS.search(kind) else f"#{n}" for n, kind in kinds]
        aliases = zip(casts, result.columns, strict=True)
        columns = (duckdb.SQLExpression(cast).alias(name) for cast, name in aliases)
        return pl.DataFrame(result.select(*columns).pl())


class _WithoutDamage(Lake):
    """Hides damaged files, so that they cannot stop the run that would rebuild them."""

    def find(self, stage: str, key: str) -> Artifact | None:
        if not (found := super().find(stage, key)):
            return None
        damaged = found.damaged_files()
        for name in damaged:
            _log.warning("%s is damaged, and left out of the catalog.", found.folder / name)
        return replace(found, files={n: d for n, d in found.files.items() if n not in damaged})


def _connect(lake: Lake) -> duckdb.DuckDBPyConnection:
    if not lake.exists():
        return duckdb.connect().execute(catalog_tables.schema())
    try:
        return duckdb.connect(publish(lake), read_only=True)
    except duckdb.Error:  # a shell has this generation open for writing
        return duckdb.connect(publish(lake, force=True), read_only=True)


def _state(lake: Lake) -> str:
    """Views hold whole paths, so a lake that has moved is out of date too."""
    current = {
        each.dataset: {
            name: [vars(entry), bool(lake.find(entry.stage, entry.key))]
            for name, entry in each.entries().items()
        }
        for each in Current.all_in(lake)
    }
    paths = [*study_files(lake), *(serving.path for serving in Serving.all_in(lake))]
    records = [files.file_digest(path) for path in paths]
    stored = [current, lake.keys(runs.STAGE), records, answers.any_in(lake)]
    return files.digest([str(lake.root), stored, catalog_tables.schema()])


def _until_a_rebuild(lake: Lake, state: str) -> str:
    """A result that is rebuilt keeps its key, and shows only in its stage's time."""
    times = sorted(stage.stat().st_mtime_ns for stage in lake.root.glob("stages/*"))
    return files.digest([state, times])


def _is_up_to_date(lake: Lake, link: Path) -> bool:
    published, state = _receipt(link.resolve().parent).get("state"), _state(lake)
    return link.exists() and published in (state, _until_a_rebuild(lake, state))


def _build(lake: Lake, folder: Path, state: str) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    path = folder / FILE_NAME
    with _attached(path, _STORAGE) as database:
        database.begin()
        catalog_tables.fill(database, lake)
        database.commit()
        database.checkpoint()  # detaching would hide a failure to write
    files.flush(path)
    shown = [entry.key for each in Current.all_in(lake) for entry in each.entries().values()]
    shown += [part.key for each in Serving.all_in(lake) for part in Served.of(each).results]
    receipt = {"state": state, "stamp": _stamp(folder), "shown": shown}
    files.write_atomically(folder / _RECEIPT, json.dumps(receipt))


def _set_copy_aside(lake: Lake, link: Path) -> None:
    """Copying a lake can turn the link into a file, and someone may since have written to it."""
    if link.exists() and not link.is_symlink():
        folder = Path(tempfile.mkdtemp(prefix="copied-", dir=lake.folder("catalog")))
        for path in lake.root.glob(f"{FILE_NAME}*"):
            path.rename(folder / path.name)
        _log.warning("%s was a file, not a link; it is kept in %s", FILE_NAME, folder)


def _tidy(older: list[Path], previous: Path) -> None:
    """Delete what nobody has open or has written to. Someone may be about to open `previous`."""
    for generation in older:
        if _was_written(generation):
            if generation == previous:
                _log.warning("What you wrote into the catalog stays in %s", generation / FILE_NAME)
        elif generation != previous and not _is_open(generation) and not _was_written(generation):
            shutil.rmtree(generation)


def _was_written(generation: Path) -> bool:
    return _stamp(generation) != _receipt(generation).get("stamp")


def _is_open(generation: Path) -> bool:
    try:
        with _attached(generation / FILE_NAME):
            return False
    except duckdb.Error:
        return True


@contextmanager
def _attached(path: Path, options: str = "") -> Iterator[duckdb.DuckDBPyConnection]:
    """For writing. Starting an engine of its own would be a third of a publication's time."""
    name = f"catalog_{uuid.uuid4().hex}"
    with _engine(os.getpid()).cursor() as outer:
        outer.execute(f"ATTACH {catalog_tables.quoted(str(path))} AS {name} {options}")
        try:
            with outer.cursor() as database:
                yield database.execute(f"USE {name}")
        finally:
            outer.execute(f"DETACH {name}")


@cache
def _engine(process: int) -> duckdb.DuckDBPyConnection:
    """A forked process needs its own."""
    return duckdb.connect(config={"threads": 1})


def _stamp(generation: Path) -> list[list[int]]:
    """Of the database and of its log, if a writer has left one."""
    stats = [path.stat() for path in sorted(generation.glob(f"{FILE_NAME}*"))]
    return [[stat.st_size, stat.st_mtime_ns] for stat in stats]


def _receipt(generation: Path) -> dict[str, Any]:
    return files.read_cache(generation / _RECEIPT) or {}
