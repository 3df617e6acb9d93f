"""The one resource: a run's launchpad settings, and the chain of stages that they configure."""

import logging
from pathlib import Path
from typing import Any

import dagster as dg
from pydantic import Field, PrivateAttr

from winnowrec.data_lake.datasets import flattened
from winnowrec.data_lake.errors import InputError, unknown
from winnowrec.models.recommenders import registry

from .stages import settings
from .stages.chain import Chain

DEFAULT_BASELINES = ["popularity", "lightgcn"]
OWN_ASSETS = ("jbm_diff", "winnow")
"""The models that are not trained under `baselines`."""
_LARGEST_SEED = 2**32 - 1


class Pipeline(dg.ConfigurableResource):  # type: ignore[type-arg]
    """Settings belong to the whole run, because each stage's key depends on those before it."""

    folder: str = Field(default=".", description="The working folder, which holds datasets.toml.")
    settings: dict[str, Any] = Field(
        default={},
        description="Any stage's or model's setting for this run alone, such as `neighbours: 5` "
        "or `winnow.width: 64`. Its results go to trial_metrics.",
    )
    preset: str = Field(default="", description="A named set of settings, under `settings`.")
    seeds: list[int] = Field(default=[0], description="Each model is trained once for each.")
    baselines: list[str] = Field(default=DEFAULT_BASELINES, description="Registered models.")

    _chains: dict[tuple[str, str], Chain] = PrivateAttr(default_factory=dict)

    def checked_chain(self, dataset: str) -> Chain:
        """Refuses a bad dataset, model, seed or setting before anything is stored."""
        if self.preset and self.preset not in registry.PRESETS:
            raise unknown("preset", self.preset, registry.PRESETS)
        if not self.seeds or not all(0 <= seed <= _LARGEST_SEED for seed in self.seeds):
            raise InputError(f"Give one or more seeds from 0 to {_LARGEST_SEED}.")
        preset, given = registry.PRESETS.get(self.preset, {}), flattened(self.settings)
        under = {name: value for name, value in preset.items() if name.split(".")[-1] not in given}
        chain = Chain(Path(self.folder).resolve(), dataset, under | given)
        settings.check([*OWN_ASSETS, *self.baselines], chain.own_settings, chain.overrides)
        return chain

    def chain(self, context: dg.AssetExecutionContext) -> Chain:
        """Steps in one process share a chain, so each file is hashed once a run."""
        key = (context.run.run_id, context.partition_key)
        if key not in self._chains:
            self._chains[key] = self.checked_chain(context.partition_key)

        def log(message: str) -> None:
            context.log.info(message)
            logging.getLogger("winnowrec").info(message)

        self._chains[key].log = log
        return self._chains[key]
