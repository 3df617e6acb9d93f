"""One SQLite file for each dataset, which any number of processes write and read at once.

Each row has a rising number. A stage notes the last that it took in, and serving adds the rest.
"""

import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import polars as pl

from winnowrec.data_lake.clock import now
from winnowrec.data_lake.errors import InputError, UnavailableError, is_full
from winnowrec.data_lake.names import checked_name
from winnowrec.data_lake.sources.forgotten import Forgotten
from winnowrec.data_lake.storage.store import Artifact, Lake

from .messages import Event, ItemChange

MOST_RECENT_EVENTS = 1000
_TAKEN, _FORMAT = "live_taken", "%Y-%m-%dT%H:%M:%S%.f"
_WAIT_SECONDS, _BATCH_ROWS = 10, 100_000
_TABLES = """
PRAGMA journal_mode = WAL;
CREATE TABLE events (
    number INTEGER PRIMARY KEY AUTOINCREMENT, received_at TEXT, event_id TEXT UNIQUE, user_id TEXT,
    session_id TEXT, item_id TEXT, event TEXT, timestamp TEXT, order_id TEXT, quantity REAL,
    price REAL, rating REAL
);
CREATE INDEX by_user ON events (user_id) WHERE user_id IS NOT NULL;
CREATE INDEX by_session ON events (session_id) WHERE session_id IS NOT NULL;
CREATE TABLE changes (
    number INTEGER PRIMARY KEY AUTOINCREMENT, received_at TEXT, item_id TEXT, field TEXT,
    value REAL, UNIQUE (item_id, field)
);
INSERT INTO sqlite_sequence VALUES ('events', 0), ('changes', 0);
"""
_EVENTS = pl.Schema(
    {"number": pl.Int64()}
    | dict.fromkeys(("user_id", "session_id", "item_id", "event", "timestamp"), pl.String())
    | {"order_id": pl.String()}
    | dict.fromkeys(("quantity", "price", "rating"), pl.Float64())
)
_CHANGES = pl.Schema(
    {"number": pl.Int64, "received_at": str, "item_id": str, "field": str, "value": pl.Float64}
)


class RecentEvent(NamedTuple):
    item_id: str
    event: str | None = None
    timestamp: str | None = None
    order_id: str | None = None
    quantity: float | None = None
    rating: float | None = None


class Receipt(NamedTuple):
    stored: int
    duplicates: int
    ignored: int
    """Of people who have been forgotten."""


class LiveStore:
    """Threads may share it. Reading creates nothing."""

    def __init__(self, lake: Lake, dataset: str) -> None:
        self._lake, self._dataset, self._own = lake, dataset, threading.local()
        self.path: Path = lake.root / "live" / f"{checked_name(dataset)}.sqlite"

    def add_events(self, events: Sequence[Event]) -> Receipt:
        """All or none, and on disk before it returns."""
        names = ["received_at", *Event.model_fields]
        insert = f"INSERT OR IGNORE INTO events ({', '.join(names)}) VALUES (:{', :'.join(names)})"
        with self._writing() as database:
            # Read inside the transaction, so that an erasure either sees these or is seen here.
            forgotten, received = Forgotten.of(self._lake, self._dataset), _text(now())
            rows = [
                dict(event) | {"received_at": received, "timestamp": _text(event.timestamp)}
                for event in events
                if str(event.user_id or event.session_id) not in forgotten
            ]
            stored = database.executemany(insert, rows).rowcount
        return Receipt(stored, len(rows) - stored, len(events) - len(rows))

    def change_items(self, changes: Sequence[ItemChange]) -> None:
        """Only the latest stock and the latest price of an item are kept."""
        rows = [
            (_text(now()), change.item_id, field, value)
            for change in changes
            for field, value in (("available", change.available), ("price", change.price))
            if value is not None
        ]
        with self._writing() as database:
            database.executemany("REPLACE INTO changes VALUES (NULL, ?, ?, ?, ?)", rows)

    def events(self, through: int) -> pl.DataFrame:
        query = f"SELECT {', '.join(_EVENTS)} FROM events WHERE number <= ?"
        rows = self._table(query, _EVENTS, through)
        return rows.with_columns(pl.col("timestamp").str.to_datetime(_FORMAT, time_unit="us"))

    def last_event(self, received_by: datetime) -> int:
        query = "SELECT number FROM events WHERE received_at <= ? ORDER BY number DESC LIMIT 1"
        return int(next(iter(self._rows(query, _text(received_by))), [0])[0])

    def version(self, through: int) -> list[object]:
        """Of `events(through)`. Rows are never changed, and only an erasure takes some out."""
        query = "SELECT count(*), max(received_at) FROM events WHERE number <= ?"
        return [self._dataset, through, *self._rows(query, through)[0]] if through else []

    def recent_events(
        self, user_id: str | None, user_after: int, session_id: str | None, session_after: int
    ) -> list[RecentEvent]:
        """The user's and the session's, each after a number; oldest first.

        With a user, the session's are only those from before anyone signed in.
        """
        query = (
            f"SELECT {', '.join(RecentEvent._fields)} FROM events WHERE user_id = ? AND number > ? "
            "OR session_id = ? AND number > ? AND (user_id IS NULL OR ?) "
            f"ORDER BY timestamp DESC, number DESC LIMIT {MOST_RECENT_EVENTS}"
        )
        rows = self._rows(query, user_id, user_after, session_id, session_after, user_id is None)
        return [RecentEvent(*row) for row in reversed(rows)]

    def changes(self, after: int = 0) -> pl.DataFrame:
        """number, received_at, item_id, and the `value` of one `field`: available or price."""
        rows = self._table("SELECT * FROM changes WHERE number > ?", _CHANGES, after)
        return rows.with_columns(pl.col("received_at").str.to_datetime(_FORMAT, time_unit="us"))

    def last_change(self) -> int:
        return sum(last or 0 for (last,) in self._rows("SELECT max(number) FROM changes"))

    def sessions_of(self, user_id: str) -> set[str]:
        query = "SELECT session_id FROM events WHERE user_id = ? AND session_id IS NOT NULL"
        return {session for (session,) in self._rows(query, user_id)}

    def erase(self, user_id: str, sessions: Iterable[str]) -> int:
        """With what these sessions did as guests. Returns how many events went."""
        if not self.path.exists():
            return 0
        with self._writing() as database:
            as_guest = "DELETE FROM events WHERE session_id = ? AND user_id IS NULL"
            erased = database.executemany(as_guest, [[one] for one in sessions]).rowcount
            erased += database.execute("DELETE FROM events WHERE user_id = ?", [user_id]).rowcount
        if self._rows("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:  # the log has old pages too
            raise UnavailableError(f"Something holds {self.path} open. Close it, and try again.")
        return erased

    def _table(self, query: str, schema: pl.Schema, *values: object) -> pl.DataFrame:
        parts = [schema.to_frame()]
        if self.path.exists():
            with self._database() as database:
                cursor = database.execute(query, values)
                while rows := cursor.fetchmany(_BATCH_ROWS):
                    parts.append(pl.DataFrame(rows, schema, orient="row"))
        return pl.concat(parts)

    def _rows(self, query: str, *values: object) -> list[sqlite3.Row]:
        if not self.path.exists():
            return []
        with self._database() as database:
            return database.execute(query, values).fetchall()

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        with self._database() as database, database:
            database.execute("BEGIN IMMEDIATE")
            # By the clock, so that they still rise after the file is deleted or restored.
            database.execute("UPDATE sqlite_sequence SET seq = max(seq, ?)", [time.time_ns()])
            yield database

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        try:
            if not hasattr(self._own, "database"):
                self._own.database = self._opened()
            yield self._own.database
        except sqlite3.OperationalError as error:
            # Where it cannot make its shared index, SQLite says only "disk I/O error".
            cause = "its disk is full" if is_full(self.path) else error
            raise UnavailableError(f"Cannot use {self.path}: {cause}.") from error
        except sqlite3.DatabaseError as error:
            raise InputError(
                f"{self.path} is damaged, and cannot be rebuilt. Restore it from a backup, or "
                "delete it and lose the live events that no export has brought."
            ) from error

    def _opened(self) -> sqlite3.Connection:
        if not self.path.exists():
            with self._lake.lock(f"live-{self._dataset}"):
                self._create()
        database = sqlite3.connect(self.path, timeout=_WAIT_SECONDS, isolation_level=None)
        database.executescript("PRAGMA synchronous = FULL; PRAGMA secure_delete = ON")
        return database

    def _create(self) -> None:
        """Aside, so that no reader finds it without its tables."""
        if not self.path.exists():
            partial = self._lake.folder("live") / f".{self.path.name}"
            partial.unlink(missing_ok=True)
            (database := sqlite3.connect(partial)).executescript(_TABLES)
            database.close()
            partial.replace(self.path)


def note_taken(folder: Path, number: int) -> None:
    """In a stage's result: it has taken in the rows up to this number."""
    if number:
        pl.DataFrame({"number": [number]}).write_parquet(folder / f"{_TAKEN}.parquet")


def taken_by(result: Artifact) -> int:
    return int(result.read(_TAKEN).item()) if result.has_table(_TAKEN) else 0


def _text(moment: datetime) -> str:
    """It sorts as times do."""
    return moment.isoformat(timespec="microseconds")
