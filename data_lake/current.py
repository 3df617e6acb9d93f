"""Which stage results are a dataset's current ones: its latest data under its own settings."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from .files import write_atomically
from .store import Artifact, Lake


@dataclass(frozen=True)
class Entry:
    stage: str
    key: str
    digest: str
    inputs: dict[str, str]
    """The digest of each entry that it was made from, by name."""
    settings: dict[str, Any]
    """The dataset's own value of each setting that it reads; None where that is the default."""


@dataclass(frozen=True)
class Current:
    """An entry stays only while all that it was made from is current too."""

    lake: Lake
    dataset: str

    @classmethod
    def all_in(cls, lake: Lake) -> list["Current"]:
        return [cls(lake, path.stem) for path in sorted((lake.root / "current").glob("*.json"))]

    @property
    def _path(self) -> Path:
        return self.lake.root / "current" / f"{self.dataset}.json"

    def entries(self) -> dict[str, Entry]:
        stored = json.loads(self._path.read_bytes()) if self._path.exists() else {}
        return {name: Entry(**entry) for name, entry in stored.items()}

    def artifacts(self) -> dict[str, Artifact]:
        found = {name: self.lake.find(e.stage, e.key) for name, e in self.entries().items()}
        return {name: artifact for name, artifact in found.items() if artifact}

    def offer(self, name: str, entry: Entry, own_settings: Mapping[str, Any]) -> None:
        """Make `entry` current if its inputs are, and drop whatever is now out of date."""
        with self.lake.lock(f"current-{self.dataset}"):
            before = self.entries()
            entries = {
                name: old
                for name, old in before.items()
                if all(own_settings.get(key) == value for key, value in old.settings.items())
            }
            if _is_supported(entry, entries):
                entries[name] = entry
            while stale := [name for name, e in entries.items() if not _is_supported(e, entries)]:
                entries = {name: e for name, e in entries.items() if name not in stale}
            if entries != before:
                stored = {name: asdict(entry) for name, entry in entries.items()}
                write_atomically(self._path, json.dumps(stored, indent=1))


def _is_supported(entry: Entry, entries: Mapping[str, Entry]) -> bool:
    return all(
        name in entries and entries[name].digest == digest for name, digest in entry.inputs.items()
    )
