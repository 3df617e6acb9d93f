"""People's searches and their answers: one JSON file a search, replaced whole after each round."""

import re
import uuid
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import polars as pl
from pydantic import BaseModel, Field

from winnowrec.data_lake.clock import now
from winnowrec.data_lake.errors import NotFoundError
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


class SearchRecord(BaseModel):
    search_id: str
    dataset: str
    user_id: str | None
    query: str
    method: str
    started_at: datetime = Field(default_factory=now)
    rounds: list[Round] = []
    """The last one awaits its answers."""

    @property
    def liked(self) -> list[str]:
        return [item for past in self.rounds for item, liked in past.answers.items() if liked]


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
