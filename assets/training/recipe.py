"""The one way to a stored training, for evaluated runs, candidates and champions alike."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from winnowrec.assets.cache.code_digest import code_digest
from winnowrec.assets.cache.context import Result, RunContext
from winnowrec.assets.cache.settings import STAGE_SETTINGS, model_scopes, names_read
from winnowrec.assets.features.carried_reviews import carried_reviews
from winnowrec.assets.features.content_graphs import graphs_of, item_content
from winnowrec.assets.features.modalities import review_features
from winnowrec.assets.features.noisy_inputs import noisy_interactions
from winnowrec.assets.features.user_graph import user_neighbours
from winnowrec.assets.ingest import ingestion
from winnowrec.data_lake.clock import now
from winnowrec.data_lake.prepare.noise import Noise
from winnowrec.data_lake.prepare.summaries import TRAINING_TABLES
from winnowrec.data_lake.records.runs import Attempt, RunRecord
from winnowrec.data_lake.records.stage_records import SplitRecord
from winnowrec.data_lake.storage.files import digest
from winnowrec.data_lake.storage.store import Record
from winnowrec.models.recommenders import registry
from winnowrec.models.settings import Settings

if TYPE_CHECKING:
    from .fitting import Fitting

_RUN_ID_LENGTH = 16


def code(*models: str) -> str:
    modules = (registry.registered()[model].module for model in models)
    return code_digest(__name__, f"{__package__}.fitting", *modules)


def dataset_version(context: RunContext) -> str:
    """Of what makes metrics comparable: the rows, their split and the catalogue."""
    rows, items = ingestion.interactions(context).artifact, ingestion.items(context).artifact
    digests = [rows.only(*filter(rows.has_table, TRAINING_TABLES)).digest, items.only("ids").digest]
    return digest([digests, SplitRecord.of(rows).model_dump()])


@dataclass(frozen=True)
class Recipe:
    context: RunContext
    model: str
    config: Settings
    seed: int = 0
    noise: Noise | None = None
    rows: Result | None = None
    """The dataset's interactions under another split than its own."""
    reviewed_rows: Result | None = None
    """With `rows`: those whose reviews doc2vec may read."""
    parent: RunRecord | None = None
    """In place of `reviewed_rows`: the run whose review vectors are taken over."""

    @cached_property
    def inputs(self) -> list[Result]:
        context, noise, kind = self.context, self.noise, registry.model_type(self.model)
        rows = replace(self.rows or ingestion.interactions(context), name="interactions")
        inputs = [
            rows.only(*filter(rows.artifact.has_table, TRAINING_TABLES)),
            ingestion.items(context).only("ids"),
        ]
        training_rows = self.rows
        if noise and noise.changes_rows:
            inputs.append(training_rows := noisy_interactions(context, noise))
        if kind.reads_content:
            # Absent modalities too: a run is out of date when one appears.
            content = item_content(context, noise, self._reviews if self.rows else None)
            inputs += [*content.values(), *graphs_of(context, content).values()]
        if kind.reads_neighbours:
            inputs.append(user_neighbours(context, training_rows))
        return inputs

    def _reviews(self) -> Result:
        places = self.parent.inputs if self.parent else {}
        if "review_features" not in places:
            return review_features(self.context, self.reviewed_rows)
        return carried_reviews(self.context, places["review_features"], places["items"])

    @cached_property
    def key(self) -> list[Any]:
        """All that decides the weights, but for the model's name and the seed."""
        return [
            self.context.name,
            SplitRecord.of(self.inputs[0].artifact).model_dump(),
            {part.name: part.artifact.digest for part in self.inputs},
            code(self.model),
            self.config.model_dump(mode="json"),
        ]

    def run_id(self, key: list[Any]) -> str:
        return digest([self.model, self.seed, key])[:_RUN_ID_LENGTH]

    def stored(
        self, stage: str, key: list[Any], label: str, work: Callable[[Fitting, Path], Record]
    ) -> Result:
        """`work` trains the fresh model that it is given, and writes into the folder."""
        context = self.context
        checkpoint = context.lake.folder("checkpoints") / f"{self.run_id(key)}.safetensors"

        def build(folder: Path) -> Record:
            from .fitting import Fitting

            artifacts = {part.name: part.artifact for part in self.inputs}
            made_of = registry.model_type(self.model), self.config, self.seed, artifacts
            return work(Fitting(*made_of, context.device, checkpoint, label, context.log), folder)

        result = context.cached(f"{stage}/{self.model}/{self.seed}", key, build)
        for path in checkpoint.parent.glob(f"{checkpoint.stem}.*"):  # its parts have their own
            path.unlink(missing_ok=True)
        return result

    def attempt(self, **outcome: Any) -> Attempt:
        return Attempt(
            dataset=self.context.name,
            dataset_version=dataset_version(self.context),
            model=self.model,
            seed=self.seed,
            code=code(self.model),
            settings=self.context.values(model_scopes(self.model)),
            noise=self.noise,
            **outcome,
        )

    def record(self, fitting: Fitting, key: list[Any], **outcome: Any) -> RunRecord:
        readers = (STAGE_SETTINGS | {self.model: type(self.config)}).items()
        read = {name for scope, reader in readers for name in names_read(scope, reader)}
        return RunRecord(
            **dict(self.attempt()) | fitting.summary() | outcome,
            run_id=self.run_id(key),
            config=self.config.model_dump(mode="json"),
            overrides={name: v for name, v in self.context.overrides.items() if name in read},
            inputs={part.name: part.artifact.place for part in self.inputs},
            finished_at=now(),
        )
