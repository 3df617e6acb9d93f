"""The one resource: a run's launchpad settings, and the contexts that they configure."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import dagster as dg
from pydantic import Field, PrivateAttr

from winnowrec.data_lake.errors import InputError, unknown
from winnowrec.data_lake.records.datasets import DatasetsFile, flattened
from winnowrec.data_lake.sql import catalog
from winnowrec.data_lake.storage import garbage
from winnowrec.data_lake.storage.store import Lake
from winnowrec.models.recommenders import registry

from . import experiment_settings as sweep_settings
from . import settings
from .context import RunContext
from .experiment_settings import EXPERIMENT_SETTINGS, LARGEST_SEED

DEFAULT_BASELINES = ["popularity", "lightgcn"]
OWN_ASSETS = ("jbm_diff", "winnow", "blend", "preference_denoiser")
"""The models that are not trained under `baselines`."""

Context = dg.AssetExecutionContext | dg.OpExecutionContext


class Pipeline(dg.ConfigurableResource):  # type: ignore[type-arg]
    """Settings belong to the whole run, because each stage's key depends on those before it."""

    folder: str = Field(default=".", description="The working folder, which holds datasets.toml.")
    settings: dict[str, Any] = Field(
        default={},
        description="Any stage's or model's setting for this run alone, such as `neighbours: 5` "
        "or `winnow.width: 64`. Its results go to trial_metrics.",
    )
    experiments: dict[str, Any] = Field(
        default={},
        description="What the [experiments] block of datasets.toml takes, for this run alone: "
        "`datasets`, `models`, `seeds`, `ratios` and so on.",
    )
    preset: str = Field(default="", description="A named set of settings, under `settings`.")
    seeds: list[int] | None = Field(
        default=None, description="Each model is trained once for each; 0 unless given."
    )
    baselines: list[str] = Field(default=DEFAULT_BASELINES, description="Registered models.")

    _contexts: dict[tuple[str, str], RunContext] = PrivateAttr(default_factory=dict)
    _has_served: bool = PrivateAttr(default=False)

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator[Self]:
        with self.lake.in_use():
            yield self
            if self._contexts and self.lake.exists():
                catalog.publish(self.lake)
        if self._has_served:
            garbage.clear_superseded(self.lake)

    def tidy_afterwards(self) -> None:
        self._has_served = True

    @property
    def lake(self) -> Lake:
        return Lake.of(Path(self.folder))

    @property
    def training_seeds(self) -> list[int]:
        return self.seeds or [0]

    def check(self) -> None:
        """Refuses a bad model, seed or setting of this run's own."""
        if self.seeds == [] or not all(0 <= seed <= LARGEST_SEED for seed in self.training_seeds):
            raise InputError(f"Give one or more seeds from 0 to {LARGEST_SEED}.")
        _refuse_experiments_settings(self.settings)
        sweep_settings.checked(self.experiments)
        if self._overrides() or self.baselines != DEFAULT_BASELINES:  # models import torch
            settings.check([*OWN_ASSETS, *self.baselines], self._overrides())

    def checked_context(self, dataset: str) -> RunContext:
        """Refuses a bad dataset, model, seed or setting before anything is stored."""
        self.check()
        run_context = RunContext(Path(self.folder).resolve(), dataset, self._overrides())
        _refuse_experiments_settings(run_context.dataset.settings)
        candidates = run_context.settings("champion", settings.ChampionSettings).candidates
        models = [*OWN_ASSETS, *self.baselines, *candidates]
        settings.check(models, run_context.own_settings, run_context.overrides)
        return run_context

    def run_context(self, context: Context, dataset: str | None = None) -> RunContext:
        """Steps in one process share a context, so each file is hashed once a run."""
        key = (context.run.run_id, dataset or context.partition_key)
        if key not in self._contexts:
            self._contexts[key] = self.checked_context(key[1])
        self._contexts[key].log = self.log(context)
        return self._contexts[key]

    def experiment_layers(self) -> list[dict[str, Any]]:
        """The settings of experiments; later ones win."""
        preset = {n: value for n, value in self._preset().items() if n in sweep_settings.NAMES}
        seeds = {"seeds": self.seeds} if self.seeds else {}
        blocks = DatasetsFile(Path(self.folder)).experiments(), preset, seeds | self.experiments
        return [sweep_settings.checked(block) for block in blocks]

    def log(self, context: Context) -> Callable[[str], None]:
        def log(message: str) -> None:
            context.log.info(message)
            logging.getLogger("winnowrec").info(message)

        return log

    def experiment_settings(self, name: str) -> sweep_settings.ExperimentSettings:
        return settings.resolve(name, EXPERIMENT_SETTINGS[name], *self.experiment_layers())

    def _overrides(self) -> dict[str, Any]:
        given = flattened(self.settings)
        return {
            name: value
            for name, value in self._preset().items()
            if name.split(".")[-1] not in given and name not in sweep_settings.NAMES
        } | given

    def _preset(self) -> dict[str, Any]:
        if self.preset and self.preset not in registry.PRESETS:
            raise unknown("preset", self.preset, registry.PRESETS)
        return registry.PRESETS.get(self.preset, {})


def _refuse_experiments_settings(given: Mapping[str, Any]) -> None:
    for name in sorted({*given, *flattened(given)} & sweep_settings.NAMES):
        raise InputError(f"{name} belongs under `experiments`, not under `settings`.")
