"""What each experiment last found on a dataset: the rows of its table, and its failed trials."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

from .files import read_record, write_atomically
from .store import Lake

Row = dict[str, Any]


@dataclass(frozen=True)
class Study:
    experiment: str
    dataset: str
    dataset_version: str
    overrides: dict[str, Any]
    """The settings that were not the dataset's own."""
    bases: dict[str, str]
    """For each model, a digest of all but the seed that decides its clean run."""
    clean_runs: dict[str, list[str]]
    """For each model, the keys of its clean results. While one is current, so are its rows."""
    rows: list[Row]
    failures: list[Row]
    comparisons: list[Row]
    """Paired tests among the latest sweep's search methods."""

    def on_top_of(self, earlier: Self, identity: Sequence[str], tried: list[Row]) -> Self:
        """Keep the earlier rows that still compare with these, and that were not `tried` again."""
        if (earlier.dataset_version, earlier.overrides) != (self.dataset_version, self.overrides):
            return self
        again = {tuple(trial[column] for column in identity) for trial in tried}
        kept = [
            row
            for row in earlier.rows
            if self.bases.get(row["model"]) in (None, earlier.bases[row["model"]])
            and tuple(row[column] for column in identity) not in again
        ]
        return replace(
            self,
            bases=earlier.bases | self.bases,
            clean_runs=earlier.clean_runs | self.clean_runs,
            rows=kept + self.rows,
        )


def record(lake: Lake, study: Study, identity: Sequence[str], tried: list[Row]) -> None:
    """Rows that agree in the columns `identity` stand for the same trial."""
    path = lake.folder("studies", study.dataset) / f"{study.experiment}.json"
    with lake.lock(f"study-{study.dataset}"):
        if path.exists():
            study = study.on_top_of(_read(path), identity, tried)
        write_atomically(path, json.dumps(asdict(study)))


def study_files(lake: Lake) -> list[Path]:
    return sorted((lake.root / "studies").glob("*/[!.]*.json"))


def all_studies(lake: Lake) -> list[Study]:
    return [_read(path) for path in study_files(lake)]


def _read(path: Path) -> Study:
    return Study(**read_record(path, json.loads))
