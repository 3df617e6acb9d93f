"""What a dataset serves, and how it came to. One file holds it all, so it changes in one step."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from .clock import now
from .files import point_link, read_record, write_atomically
from .names import checked_name
from .store import Artifact, Lake

DROP, CHAMPION, LISTS = "drop", "champion", "lists"
"""The stages that the state names results of."""
KEPT_CHAMPIONS = 5


class Standing(BaseModel):
    """How a model fared on rows that it had not seen."""

    gain: float | None = None
    """By how much it ranked the liked items above popularity: a mean of log rank ratios."""
    error: float = 0.0
    """The standard error of `gain`."""
    known_share: float | None = None
    """Of the rows whose item it had seen rows of."""


class Drop(BaseModel):
    """One content of one of the dataset's own files."""

    role: str
    file: str
    content: str
    key: str | None = None
    """Of its parsed rows; None if it cannot be read."""
    rows: int = 0
    standing: Standing = Standing()
    fault: str | None = None
    """Why it is set aside."""
    is_reported: bool = False
    seen_at: datetime = Field(default_factory=now)


class Decision(BaseModel):
    gate: Literal["data", "model", "operator"]
    decision: Literal["accepted", "set aside", "promoted", "kept", "rejected", "rolled back"]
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
    judged: str | None = None
    """A digest of the latest contest."""
    judged_rows: str | None = None
    is_held: bool = False
    """After a rollback, until there are other rows than `judged_rows`."""
    drops: list[Drop] = []
    admitted: list[str] = []
    """The keys of the drops that the latest reading took."""
    decisions: list[Decision] = []
    revision: int = 0
    """Counts the changes to what is served."""


@dataclass(frozen=True)
class Serving:
    lake: Lake
    dataset: str

    @classmethod
    def all_in(cls, lake: Lake) -> list["Serving"]:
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

    @contextmanager
    def editing(self) -> Iterator[State]:
        """Other editors wait. If the block raises, nothing changes."""
        with self.lake.lock(f"serving-{self.dataset}"):
            state = self.state()
            before = state.model_copy(deep=True)
            yield state
            state.revision += state.lists != before.lists
            if state != before:
                write_atomically(self.path, state.model_dump_json(indent=1))
            if state.lists:
                point_link(self.lists_link, self.lake.root / "stages" / LISTS / state.lists)
