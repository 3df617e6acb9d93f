"""The `[experiments]` block. `models` reaches all of them; `robustness.models` one, and wins."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field, PositiveFloat, PositiveInt

from winnowrec.data_lake.errors import unknown
from winnowrec.data_lake.records.datasets import DatasetsFile
from winnowrec.models.settings import Range, Settings, Several

from .settings import names_read, resolve

LARGEST_SEED = 2**32 - 1
Seed = Annotated[int, Field(ge=0, le=LARGEST_SEED)]
Choices = Annotated[list[Any], Field(min_length=1)]


class ExperimentSettings(Settings):
    datasets: Several[str] = ()
    """By default the demo, or once there are others, the last one listed."""
    models: Several[str] = ()
    """By default the experiment's own choice."""
    seeds: Several[Seed] = Field(default=(0,), min_length=1)
    threads: PositiveInt | None = None
    """For each trial; by default 1, so that results do not depend on the number of cores."""


class RobustnessSettings(ExperimentSettings):
    ratios: Several[Annotated[float, Field(ge=0, lt=1)]] = (0.05, 0.1, 0.15, 0.2)
    noises: Several[str] = ()
    """By default `add`, `remove` and each modality that the dataset has."""


class SensitivitySettings(ExperimentSettings):
    grid: dict[str, Choices] = Field(default_factory=dict)
    """The values of each setting, in place of the model's own grid."""


class TuningSettings(ExperimentSettings):
    trials: PositiveInt | None = None
    """For each model; 30 unless this or `minutes` is given."""
    minutes: PositiveFloat | None = None
    """No trial starts once a model's trials have trained for this long."""
    space: dict[str, Range | Choices] = Field(default_factory=dict)
    """What to choose from, in place of the model's own space."""
    adopt: bool = False
    """Write the winner into the dataset's settings."""


class LeaderboardSettings(ExperimentSettings):
    seeds: Several[Seed] = Field(default=(0, 1, 2), min_length=1)


class SearchesSettings(ExperimentSettings):
    seeds: Several[Seed] = Field(default=tuple(range(10)), min_length=1)


class ExecutionSettings(Settings):
    workers: PositiveInt | None = None
    """Local processes; by default one a core, as far as memory goes."""
    broker: str | None = None
    """A Redis URL. With it, Celery workers run the steps."""


EXPERIMENT_SETTINGS: dict[str, type[ExperimentSettings]] = {
    "robustness": RobustnessSettings,
    "ablation": ExperimentSettings,
    "sensitivity": SensitivitySettings,
    "tuning": TuningSettings,
    "leaderboard": LeaderboardSettings,
    "searches": SearchesSettings,
}
_SCOPES: dict[str, type[BaseModel]] = {**EXPERIMENT_SETTINGS, "execution": ExecutionSettings}
NAMES = frozenset(name for scope, kind in _SCOPES.items() for name in names_read(scope, kind))


def checked(block: Mapping[str, Any]) -> dict[str, Any]:
    """With an experiment's own table turned into dotted names. Refuses a bad name or value."""
    flat: dict[str, Any] = {}
    for name, value in block.items():
        nested = name in _SCOPES and isinstance(value, Mapping)
        flat |= {f"{name}.{inner}": v for inner, v in value.items()} if nested else {name: value}
    for name in sorted(flat.keys() - NAMES):
        alike = [other for other in NAMES if ("." in other) == ("." in name)]
        raise unknown("setting of experiments", name, alike, "docs/experiments.md explains each.")
    for scope, kind in _SCOPES.items():
        resolve(scope, kind, flat)
    return flat


def execution_in(folder: Path, *layers: Mapping[str, Any]) -> ExecutionSettings:
    """The working folder's, under any `layers`."""
    block = checked(DatasetsFile(folder).experiments())
    return resolve("execution", ExecutionSettings, block, *layers)
