"""What the lake records of one evaluated training."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import polars as pl

from winnowrec.data_lake.storage.current import Current
from winnowrec.data_lake.storage.store import Artifact, Lake

STAGE = "run"
UNFINISHED_STAGE = "unfinished_run"
"""Trials that diverged or were pruned."""


@dataclass(frozen=True)
class RunRecord:
    run_id: str
    dataset: str
    dataset_version: str
    model: str
    seed: int
    config: dict[str, Any]
    overrides: dict[str, Any]
    """The settings that were not the dataset's own when it ran."""
    device: str
    threads: int
    best_epoch: int
    finished_at: str
    """ISO 8601, in UTC."""
    inputs: dict[str, tuple[str, str]]
    """The stage and key of each result that it was trained on, by name."""
    epochs: list[dict[str, float]]
    metrics: list[dict[str, Any]]
    valid_score: float | None = None
    """The one figure that choices are made on."""
    seconds: float | None = None
    """Of training, with the validation that steered it."""
    code: str | None = None
    """The digest of the model's source."""
    settings: dict[str, Any] = field(default_factory=dict)
    """The model's, and those of the features and graphs that it read, by their scoped names."""
    noise: dict[str, Any] | None = None
    experiment: str | None = None
    """The one that first asked for it, if it keeps only each user's scores."""
    standing: dict[str, Any] | None = None
    """A champion's: how its settings fared on the window that they were judged on."""

    @property
    def finished(self) -> datetime:
        return datetime.fromisoformat(self.finished_at).replace(tzinfo=None)

    def headline(self) -> dict[str, float]:
        """Test recall and NDCG at each k, and a rating model's RMSE."""
        return {
            m["metric"] + (f"@{m['k']}" if m["k"] else ""): m["value"]
            for m in self.metrics
            if m["split"] == "test" and m["metric"] in ("recall", "ndcg", "rmse")
        }


@dataclass(frozen=True)
class Run:
    artifact: Artifact
    record: RunRecord
    is_current: bool
    """On the dataset's current data, with its own settings."""


def all_runs(lake: Lake) -> list[Run]:
    """Oldest first."""
    current = {e.key for dataset in Current.all_in(lake) for e in dataset.entries().values()}
    runs = [Run(a, RunRecord(**a.facts), a.key in current) for a in lake.artifacts(STAGE)]
    return sorted(runs, key=lambda run: run.record.finished_at)


def summary_table(records: Iterable[RunRecord]) -> pl.DataFrame:
    """A row for each run, with its test figures."""
    records = list(records)
    figures = dict.fromkeys(name for record in records for name in record.headline())
    rows = [
        {"model": r.model, "seed": r.seed, **figures, **r.headline()}
        | {"best_epoch": r.best_epoch, "run_id": r.run_id}
        for r in records
    ]
    return pl.DataFrame(rows, infer_schema_length=None)
