"""People's searches and their answers: one JSON file a search, replaced whole at each change."""

import re
import uuid
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import polars as pl
from pydantic import BaseModel, Field

from winnowrec.data_lake.clock import now
from winnowrec.data_lake.errors import InputError, NotFoundError
from winnowrec.data_lake.names import checked_name
from winnowrec.data_lake.storage.files import digest, read_record, write_atomically
from winnowrec.data_lake.storage.store import Lake

_FOLDER = "answers"
FILES = f"{_FOLDER}/*/*.json"
_SEARCH_ID = re.compile(r"[0-9a-f]{40}")
_OWNER_LENGTH = 8
_ROWS = pl.Schema({"user_id": str, "item_id": str, "timestamp": datetime, "is_positive": bool})


class Round(BaseModel):
    shown: list[str]
    answers: dict[str, bool] = {}
    """Whether each item was liked. One that was passed over has no answer."""
    answered_at: datetime | None = None
    """When it ended; until then, when it was last marked."""

    def mark(self, marks: Mapping[str, bool | None]) -> None:
        """Takes those of its own items."""
        merged = {**self.answers, **marks}
        self.answers = {i: liked for i in self.shown if (liked := merged.get(i)) is not None}


class SearchRecord(BaseModel):
    search_id: str
    dataset: str
    user_id: str | None
    query: str
    method: str
    started_at: datetime = Field(default_factory=now)
    rounds: list[Round] = []
    """The last one is open. Any marks that it has are answers already."""

    @property
    def liked(self) -> list[str]:
        return [item for past in self.rounds for item, liked in past.answers.items() if liked]

    def mark(self, marks: Mapping[str, bool | None]) -> None:
        """Each goes to the round that showed its item, so one that comes late still counts."""
        for item_id in sorted(marks.keys() - {item for one in self.rounds for item in one.shown}):
            raise InputError(f"Item {item_id[:60]!r} was not shown in this search.")
        for one in self.rounds:
            one.mark(marks)
        if not marks.keys().isdisjoint((last := self.rounds[-1]).shown):
            last.answered_at = now() if last.answers else None


@dataclass(frozen=True)
class Answers:
    lake: Lake
    dataset: str

    def new(self, user_id: str | None, query: str, method: str) -> SearchRecord:
        """Its id begins with a digest of the user's, so that one person's files can be listed."""
        search_id = _owner(user_id) + uuid.uuid4().hex
        return SearchRecord(
            search_id=search_id, dataset=self.dataset, user_id=user_id, query=query, method=method
        )

    def save(self, record: SearchRecord) -> None:
        write_atomically(self._folder / f"{record.search_id}.json", record.model_dump_json())

    def get(self, search_id: str) -> SearchRecord:
        path = self._folder / f"{search_id}.json"
        if not _SEARCH_ID.fullmatch(search_id) or not path.exists():
            raise NotFoundError(
                f"{self.dataset} has no search {search_id[:60]!r}. Start a new one."
            )
        return _read(path)

    @contextmanager
    def editing(self, search_id: str) -> Iterator[SearchRecord]:
        """Other editors wait. If the block raises, nothing changes."""
        with self.lake.lock(f"answers-{checked_name(self.dataset)}"):
            record = self.get(search_id)
            yield record
            self.save(record)

    def all(self) -> list[SearchRecord]:
        return [_read(path) for path in self._folder.glob("*.json")]

    def of_user(self, user_id: str) -> list[SearchRecord]:
        found = map(_read, self._folder.glob(f"{_owner(user_id)}*.json"))
        return [record for record in found if record.user_id == user_id]

    def erase(self, user_id: str) -> int:
        """Returns how many searches there were."""
        records = self.of_user(user_id)
        for record in records:
            (self._folder / f"{record.search_id}.json").unlink()
        return len(records)

    @property
    def _folder(self) -> Path:
        return self.lake.root / _FOLDER / checked_name(self.dataset)


def any_in(lake: Lake) -> bool:
    return any(lake.root.glob(FILES))


def as_marks(
    liked: Collection[str], disliked: Collection[str], cleared: Collection[str] = ()
) -> dict[str, bool | None]:
    """By item: whether it is liked, or None to take its answer back."""
    for item_id in sorted(set(liked) & set(disliked)):
        raise InputError(f"Item {item_id[:60]!r} is both liked and disliked. Choose one.")
    return dict.fromkeys(cleared) | dict.fromkeys(liked, True) | dict.fromkeys(disliked, False)


def as_rows(records: Iterable[SearchRecord]) -> pl.DataFrame:
    """Each user's last answer to an item, oldest first. A search by nobody is a user of its own."""
    rows = [
        (record.user_id or f"search:{record.search_id}", item, past.answered_at, liked)
        for record in records
        for past in record.rounds
        for item, liked in past.answers.items()
    ]
    table = pl.DataFrame(rows, _ROWS, orient="row").sort("timestamp", "user_id", "item_id")
    return table.unique(["user_id", "item_id"], keep="last", maintain_order=True)


def _owner(user_id: str | None) -> str:
    return digest(user_id)[:_OWNER_LENGTH]


def _read(path: Path) -> SearchRecord:
    return read_record(path, SearchRecord.model_validate_json)
