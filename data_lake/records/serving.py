"""What a dataset serves, and how it came to. One file holds it all, so it changes in one step."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from itertools import takewhile
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field

from winnowrec.data_lake.clock import now
from winnowrec.data_lake.names import checked_name
from winnowrec.data_lake.storage.files import point_link, read_record, write_atomically
from winnowrec.data_lake.storage.store import Artifact, Lake, Place

from .publications import Publication
from .runs import RunRecord
from .stage_records import ListsRecord

FEED_FILE, CHAMPION, LISTS = "drop", "champion", "lists"
"""The stages that the state names results of."""
CANDIDATE = "candidate"
COUNTS = "counts"
KEPT_CHAMPIONS = 5
WITNESSES = 2
"""This many other files that are set aside too can bear one out."""

Identity = tuple[str, str, str]
Gate = Literal["data", "model", "operator"]
Verdict = Literal["accepted", "set aside", "promoted", "kept", "rejected", "rolled back"]


class FeedFile(BaseModel):
    """One content of one of the dataset's own files."""

    role: str
    file: str
    content: str
    key: str | None = None
    """Of its parsed rows; None if it cannot be read."""
    rows: int = 0
    gain: float | None = None
    """How much better its items suit their users than each other's. See `gate.gain`."""
    fault: str | None = None
    """Why it is set aside."""
    note: str | None = None
    """What is unusual about it, though it is accepted."""
    is_reported: bool = False
    seen_at: datetime = Field(default_factory=now)

    @property
    def identity(self) -> Identity:
        return self.role, self.file, self.content


class Decision(BaseModel):
    gate: Gate
    decision: Verdict
    subject: str
    """A file or a model."""
    reason: str
    score: float | None = None
    run_id: str | None = None
    decided_at: datetime = Field(default_factory=now)


class State(BaseModel):
    champions: list[str] = []
    """The one that serves comes last."""
    lists: str | None = None
    contest: str | None = None
    """A digest of the latest contest."""
    contest_rows: str | None = None
    is_held: bool = False
    """After a rollback, until there are new rows."""
    feed_files: list[FeedFile] = []
    admitted: list[str] = []
    """The keys of the files that the latest reading took."""
    set_aside: list[Identity] = []
    """The files that it found and did not take."""
    vetted: str | None = None
    """A digest of all that the verdicts on those rest on."""
    accepted_rows: Place | None = None
    """Rows that an operator has accepted in place of the champion's."""
    as_of: datetime = datetime.min
    """A run that began before this would undo something newer, so it publishes nothing."""
    decisions: list[Decision] = []
    revision: int = 0
    """Counts the changes to what is served."""
    publications: list[Publication] = []
    """Oldest first. Read them with `Serving.publications`."""
    outcomes: str | None = None

    def note(self, gate: Gate, decision: Verdict, subject: str, reason: str, **more: Any) -> None:
        made = Decision(gate=gate, decision=decision, subject=subject, reason=reason, **more)
        self.decisions.append(made)

    def enter(self, feed_file: FeedFile) -> None:
        others = [old for old in self.feed_files if old.identity != feed_file.identity]
        self.feed_files = [*others, feed_file]

    def admit(self, feed_files: Iterable[FeedFile]) -> None:
        self.admitted = [str(feed_file.key) for feed_file in feed_files]

    def admitted_files(self) -> list[FeedFile]:
        by_key = {feed_file.key: feed_file for feed_file in self.feed_files}
        return [by_key[key] for key in self.admitted if key in by_key]

    def set_aside_files(self) -> list[FeedFile]:
        return [file for file in self.feed_files if file.fault and file.identity in self.set_aside]

    def latest_refused(self, but: FeedFile | None = None) -> list[FeedFile]:
        """The last files of rows, as far back as all are set aside."""
        others = [file for file in self.feed_files if file is not but]
        latest = [file for file in others if file.role == "interactions"][-WITNESSES:]
        return list(takewhile(lambda file: file.fault, reversed(latest)))


@dataclass(frozen=True)
class Serving:
    lake: Lake
    dataset: str

    @classmethod
    def all_in(cls, lake: Lake) -> list[Serving]:
        return [cls(lake, path.stem) for path in sorted(lake.root.glob("serving/*.json"))]

    @property
    def path(self) -> Path:
        return self.lake.root / "serving" / f"{checked_name(self.dataset)}.json"

    @property
    def lists_link(self) -> Path:
        """To the folder with the served lists as CSV and Parquet."""
        return self.path.with_suffix("")

    def state(self) -> State:
        return read_record(self.path, State.model_validate_json) if self.path.exists() else State()

    def champion(self) -> Artifact | None:
        keys = self.state().champions
        return self.lake.get(CHAMPION, keys[-1]) if keys else None

    def lists(self) -> Artifact | None:
        key = self.state().lists
        return self.lake.find(LISTS, key) if key else None

    def inputs(self) -> dict[str, Artifact]:
        """The interactions and items of the served lists: the latest that passed both gates."""
        places = ListsRecord.of(lists).inputs if (lists := self.lists()) else {}
        return {name: part for name, place in places.items() if (part := self.lake.find(*place))}

    def publications(self, state: State) -> list[Publication]:
        """Lists that are older than this record count as its first entry."""
        if state.publications or not state.lists:
            return state.publications
        decided = [made.decided_at for made in state.decisions if made.run_id]
        return self._published(state.lists, 1, max([state.as_of, *decided]))

    def _published(self, key: str, number: int, at: datetime) -> list[Publication]:
        """Empty if the lake has lost these lists or their champion."""
        made = ListsRecord.of(lists) if (lists := self.lake.find(LISTS, key)) else None
        if not made or not (champion := self.lake.find(CHAMPION, made.champion)):
            return []
        run = RunRecord.of(champion).model_dump(include={"run_id", "model"})
        repeats = made.allow_repeats
        return [
            Publication(number=number, lists=key, published_at=at, allow_repeats=repeats, **run)
        ]

    @contextmanager
    def editing(self) -> Iterator[State]:
        """Other editors wait. If the block raises, nothing changes."""
        with self.lake.lock(f"serving-{self.dataset}"):
            state = self.state()
            before = state.model_copy(deep=True)
            state.publications = self.publications(state)
            yield state
            if state.lists and state.lists != before.lists:
                state.revision += 1
                number = max((one.number for one in state.publications), default=0) + 1
                state.publications += self._published(state.lists, number, now())
            if state != before:
                write_atomically(self.path, state.model_dump_json(indent=1))
            if state.lists:
                point_link(self.lists_link, self.lake.root / "stages" / LISTS / state.lists)
