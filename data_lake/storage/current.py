"""Which stage results are a dataset's current ones: its latest data under its own settings."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from .files import read_cache, write_atomically
from .store import Artifact, Lake


@dataclass(frozen=True)
class Entry:
    stage: str
    key: str
    files: dict[str, str]
    """The digest of each file that it has."""
    inputs: dict[str, dict[str, str]]
    """The files that it was made from, by the name of their entry."""
    settings: dict[str, Any]
    """The dataset's own value of each setting that it reads; None where that is the default."""
    code: str | None = None
    """Entries named alike up to the last slash, such as a model's seeds, must share this."""


@dataclass(frozen=True)
class Current:
    """The latest entry under each name is kept, and counts while all that it rests on does.

    So a result that new files do not affect counts again as soon as its inputs are rebuilt.
    """

    lake: Lake
    dataset: str

    @classmethod
    def all_in(cls, lake: Lake) -> list[Current]:
        return [cls(lake, path.stem) for path in sorted((lake.root / "current").glob("*.json"))]

    def entries(self) -> dict[str, Entry]:
        return _standing(*self._read())

    def artifacts(self) -> dict[str, Artifact]:
        found = {name: self.lake.find(e.stage, e.key) for name, e in self.entries().items()}
        return {name: artifact for name, artifact in found.items() if artifact}

    def offer(self, name: str, entry: Entry, own_settings: Mapping[str, Any]) -> None:
        """Make `entry` current, if its inputs are."""
        with self.lake.lock(f"current-{self.dataset}"):
            before = entries, _ = self._read()
            if _is_supported(entry, _standing(entries, own_settings)):
                family = name.rpartition("/")[0]
                entries = {
                    other: old
                    for other, old in entries.items()
                    if other.rpartition("/")[0] != family or old.code == entry.code
                } | {name: entry}
            if (entries, own_settings) != before:
                stored = {name: asdict(entry) for name, entry in entries.items()}
                text = json.dumps({"settings": own_settings, "entries": stored}, indent=1)
                write_atomically(self._path, text)

    @property
    def _path(self) -> Path:
        return self.lake.root / "current" / f"{self.dataset}.json"

    def _read(self) -> tuple[dict[str, Entry], dict[str, Any]]:
        if not (stored := read_cache(self._path)):
            return {}, {}
        return {name: Entry(**e) for name, e in stored["entries"].items()}, stored["settings"]


def _standing(entries: Mapping[str, Entry], own_settings: Mapping[str, Any]) -> dict[str, Entry]:
    standing = {
        name: entry
        for name, entry in entries.items()
        if all(own_settings.get(key) == value for key, value in entry.settings.items())
    }
    while stale := [name for name, e in standing.items() if not _is_supported(e, standing)]:
        standing = {name: entry for name, entry in standing.items() if name not in stale}
    return standing


def _is_supported(entry: Entry, entries: Mapping[str, Entry]) -> bool:
    return all(
        name in entries and files.items() <= entries[name].files.items()
        for name, files in entry.inputs.items()
    )
