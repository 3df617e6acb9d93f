"""One model, trained with one seed and evaluated. The work itself, with torch, is in `fitting`."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from winnowrec.assets.cache.code_digest import code_digest
from winnowrec.assets.cache.context import NotStoredError, Result, RunContext, Scopes
from winnowrec.assets.cache.settings import (
    STAGE_SETTINGS,
    ContentSettings,
    EvaluationSettings,
    model_scopes,
    names_read,
)
from winnowrec.assets.features.content_graphs import item_content, item_graphs
from winnowrec.assets.features.noisy_inputs import noisy_interactions
from winnowrec.assets.features.user_graph import user_neighbours
from winnowrec.assets.ingest import ingestion
from winnowrec.data_lake.clock import now
from winnowrec.data_lake.prepare.noise import Noise
from winnowrec.data_lake.records import runs
from winnowrec.data_lake.storage.files import digest
from winnowrec.data_lake.storage.store import Facts
from winnowrec.models.recommenders import registry

if TYPE_CHECKING:
    from winnowrec.models.recommenders.base import Recommender

RUN_ID_LENGTH = 16

Watcher = Callable[[float], None]
"""Gets each epoch's validation score, and may end the training by raising."""


def code(*models: str) -> str:
    modules = (registry.registered()[model].module for model in models)
    return code_digest(__name__, f"{__package__}.fitting", *modules)


def dataset_version(context: RunContext) -> str:
    """Of what makes figures comparable: the rows, their split and the catalogue."""
    method = ingestion.interactions(context).artifact.facts["split_method"]
    return digest([[part.artifact.digest for part in _rows_and_ids(context)], method])


def trained(context: RunContext, model: str, seed: int) -> Result:
    return Training(context, model, seed).whole()


@dataclass(frozen=True)
class Training:
    context: RunContext
    model: str
    seed: int
    noise: Noise | None = None

    def whole(self) -> Result:
        """With its weights and lists. It becomes current if nothing sets it apart."""
        result = self._cached(self.key, None, None)
        scopes: Scopes = {"evaluation": EvaluationSettings, self.model: self._type.config_type}
        if self._type.reads_content:
            scopes = {**scopes, "item_content": ContentSettings}
        return self.context.offer(result, self._inputs, scopes, code(self.model))

    def scores_only(self, experiment: str, watcher: Watcher | None = None) -> Result:
        """Keeps only each user's scores, unless the whole run happens to be stored."""
        with suppress(NotStoredError):
            looking = Training(self.context.looking(), self.model, self.seed, self.noise)
            return looking._cached(self.key, None, None)
        return self._cached([*self.key, "scores only"], experiment, watcher)

    @cached_property
    def key(self) -> list[Any]:
        """All that decides the result, but for the model's name and the seed."""
        ingestion.require_all_files(self.context)
        return [
            self.context.name,
            dataset_version(self.context),
            ingestion.interactions(self.context).artifact.facts["like_threshold"],
            {part.name: part.artifact.digest for part in self._inputs},
            code(self.model),
            self._config.model_dump(mode="json"),
            self._cutoffs,
        ]

    def description(self) -> Facts:
        """What a finished and an unfinished run both record."""
        return {
            "dataset": self.context.name,
            "dataset_version": dataset_version(self.context),
            "model": self.model,
            "seed": self.seed,
            "code": code(self.model),
            "settings": self.context.values(model_scopes(self.model)),
            "noise": self.noise and asdict(self.noise),
        }

    @cached_property
    def _type(self) -> "type[Recommender[Any]]":
        return registry.model_type(self.model)

    @cached_property
    def _config(self) -> Any:
        return self.context.settings(self.model, self._type.config_type)

    @cached_property
    def _cutoffs(self) -> tuple[int, ...]:
        return self.context.settings("evaluation", EvaluationSettings).cutoffs

    @cached_property
    def _inputs(self) -> list[Result]:
        context, noise = self.context, self.noise
        inputs = _rows_and_ids(context)
        if noise and noise.changes_rows:
            inputs.append(noisy_interactions(context, noise).only("training"))
        if self._type.reads_content:
            # Absent modalities too: a run is out of date when one appears.
            inputs += [
                *item_content(context, noise).values(),
                *item_graphs(context, noise).values(),
            ]
        if self._type.reads_neighbours:
            inputs.append(user_neighbours(context, noise))
        return inputs

    def _cached(self, key: list[Any], experiment: str | None, watcher: Watcher | None) -> Result:
        run_id = digest([self.model, self.seed, key])[:RUN_ID_LENGTH]
        checkpoint = self.context.lake.folder("checkpoints") / f"{run_id}.safetensors"

        def build(folder: Path) -> Facts:
            # A watcher must see every epoch, so its run is never resumed.
            facts = self._fit(folder, run_id, None if watcher else checkpoint, experiment, watcher)
            finished_at = now().isoformat(timespec="microseconds")
            return asdict(runs.RunRecord(**self.description(), **facts, finished_at=finished_at))

        result = self.context.cached(f"{runs.STAGE}/{self.model}/{self.seed}", key, build)
        checkpoint.unlink(missing_ok=True)
        return result

    def _fit(
        self,
        folder: Path,
        run_id: str,
        checkpoint: Path | None,
        experiment: str | None,
        watcher: Watcher | None,
    ) -> Facts:
        from .fitting import Fitting

        context, kind, base = self.context, self._type.config_type, self._type.trains_as

        def log(message: str) -> None:
            context.log(f"{self.model}, seed {self.seed}: {message}")

        artifacts = {part.name: part.artifact for part in self._inputs}
        fitting = Fitting(run_id, self._type, self._config, self.seed, artifacts, context.device)
        if base and not experiment and context.settings(base, kind) == self._config:
            fitting.continue_from(trained(context, base, self.seed).artifact)
        else:
            fitting.train(checkpoint, log, watcher)
        readers = (STAGE_SETTINGS | {self.model: kind}).items()
        read = {name for scope, reader in readers for name in names_read(scope, reader)}
        return fitting.finish(folder, self._cutoffs, whole=not experiment) | {
            "run_id": run_id,
            "experiment": experiment,
            "config": self._config.model_dump(mode="json"),
            "overrides": {name: value for name, value in context.overrides.items() if name in read},
            "inputs": {name: (part.stage, part.key) for name, part in artifacts.items()},
        }


def _rows_and_ids(context: RunContext) -> list[Result]:
    return [
        ingestion.interactions(context).only("interactions"),
        ingestion.items(context).only("ids"),
    ]
