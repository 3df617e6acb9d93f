"""A served dataset's customers and items, to look up.

DuckDB does whatever grows with the shop, on the caller's thread alone and without the GIL. Polars
would fill its one pool of threads, for which the lists would then wait.
"""

import glob
import threading
from pathlib import Path
from typing import NamedTuple
from weakref import WeakKeyDictionary

import duckdb
import polars as pl

from winnowrec.assets.cache.context import RunContext
from winnowrec.assets.serving.served_model import ServedModel
from winnowrec.assets.serving.shown_images import ShownImages
from winnowrec.data_lake.errors import ConflictError
from winnowrec.data_lake.records.serving import Serving
from winnowrec.data_lake.storage.store import Artifact

from .paging import Paging

_MOST_WORDS = 10
_FOUND_CUSTOMERS, _FOUND_ITEMS = 10, 20
_EVENTS = "read_parquet($events, hive_partitioning = false)"
# Each table is in the order in which it is shown, and `text` is what is matched.
_CUSTOMERS = f"""
    CREATE TABLE IF NOT EXISTS customers AS
    SELECT user_id AS id, lower(user_id) AS text, count(*) AS events, max(timestamp) AS last_seen
    FROM {_EVENTS} WHERE user_id IS NOT NULL
    GROUP BY user_id ORDER BY last_seen DESC, events DESC, id"""
_ITEMS = f"""
    CREATE TABLE IF NOT EXISTS items AS
    SELECT item_id AS id, lower(concat_ws(' ', item_id, title, brand)) AS text
    FROM read_parquet($items, hive_partitioning = false)
    LEFT JOIN (SELECT item_id, count_if(is_positive) AS likes FROM {_EVENTS} GROUP BY item_id)
    USING (item_id) ORDER BY likes DESC, id"""


class Found(NamedTuple):
    rows: pl.DataFrame
    """One page. The very id that was asked for comes first."""
    paging: Paging


class Directory:
    def __init__(self, log: Artifact, items: Artifact, images: ShownImages) -> None:
        self.images = images
        self._events, self._items = _pattern(log, "events"), _pattern(items, "items")
        self._database, self._turn = duckdb.connect(config={"threads": 1}), threading.Lock()

    def find_customers(self, text: str, page: int) -> Found:
        """id, `events` and `last_seen`; the latest seen first."""
        with self._turn:
            self._database.execute(_CUSTOMERS, {"events": self._events})
            return self._matching("customers", text, page, _FOUND_CUSTOMERS)

    def find_items(self, text: str, page: int) -> Found:
        """id; the most liked first."""
        with self._turn:
            self._database.execute(_ITEMS, {"events": self._events, "items": self._items})
            return self._matching("items", text, page, _FOUND_ITEMS)

    def events_on(self, item_id: str) -> pl.DataFrame:
        """Newest first."""
        query = f"FROM {_EVENTS} WHERE item_id = $id ORDER BY timestamp DESC, user_id"
        with self._turn:
            return self._rows(query, {"events": self._events, "id": item_id})

    def _matching(self, table: str, text: str, page: int, length: int) -> Found:
        """The rows that have every word of `text`, in any letter case."""
        words = text.split()[:_MOST_WORDS]
        rows = f"FROM {table} WHERE true" + " AND contains(text, lower(?))" * len(words)
        paging = Paging(self._rows(f"SELECT count(*) {rows}", words).item(), page, length)
        query = f"{rows} ORDER BY id <> ?, rowid LIMIT ? OFFSET ?"
        return Found(self._rows(query, [*words, text, length, paging.rows.start]), paging)

    def _rows(self, query: str, parameters: object) -> pl.DataFrame:
        return pl.DataFrame(self._database.sql(query, params=parameters).pl())


class Directories:
    """One for each served model, and gone with it: after a retraining, or `forget`."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._turn = folder, threading.Lock()
        self._made: WeakKeyDictionary[ServedModel, Directory] = WeakKeyDictionary()

    def of(self, dataset: str, served: ServedModel) -> Directory:
        with self._turn:
            if served not in self._made:
                self._made[served] = _directory(RunContext(self._folder, dataset))
            return self._made[served]


def _directory(context: RunContext) -> Directory:
    match Serving(context.lake, context.name).inputs():
        case {"interactions": log, "items": items}:
            return Directory(log, items, ShownImages(context, items))
    raise ConflictError(f"A new champion of {context.name} is taking over. Try again.")


def _pattern(artifact: Artifact, table: str) -> str:
    return glob.escape(str(artifact.table_path(table)))
