"""A model with some settings: trained on the older rows and judged, or refitted on all of them."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from winnowrec.assets.cache.code_digest import code_digest
from winnowrec.assets.cache.context import Result, RunContext, stage
from winnowrec.assets.cache.settings import ChampionSettings, ContentSettings
from winnowrec.assets.features.content_graphs import graphs_of
from winnowrec.assets.features.modalities import MODALITIES, review_features
from winnowrec.assets.ingest import ingestion
from winnowrec.assets.training import trainings
from winnowrec.data_lake.gate.windows import with_window
from winnowrec.data_lake.records.serving import CANDIDATE, CHAMPION
from winnowrec.data_lake.storage.files import digest
from winnowrec.data_lake.storage.store import Artifact, Facts
from winnowrec.models.recommenders import registry


@stage
def window(context: RunContext) -> Result:
    rows, least = (
        ingestion.interactions(context).artifact,
        context.settings("champion", ChampionSettings).window_users,
    )

    def build(folder: Path) -> Facts:
        table, method = with_window(rows.read("interactions"), least)
        table.write_parquet(folder / "interactions.parquet")
        table.filter(split="train").select("user_id", "item_id").write_parquet(
            folder / "training.parquet"
        )
        return {"like_threshold": rows.facts["like_threshold"], "split_method": method}

    code = code_digest(__name__, with_window.__module__)
    key = [rows.table_digest("interactions"), rows.facts["like_threshold"], least, code]
    return context.cached("window", key, build)


@stage
def all_rows(context: RunContext) -> Result:
    judged = window(context).artifact

    def build(folder: Path) -> Facts:
        table = judged.read("interactions")
        trains = pl.lit("train", table["split"].dtype)
        table.with_columns(split=trains).write_parquet(folder / "interactions.parquet")
        return judged.facts

    return context.cached("all_rows", [judged.key], build)


@stage
def _content(context: RunContext) -> dict[str, Artifact]:
    """doc2vec reads no review of the window."""
    without = context.settings("item_content", ContentSettings).without
    features = {
        name: review_features(context, window(context)) if name == "review" else extract(context)
        for name, extract in MODALITIES.items()
        if name not in without
    }
    return {
        part.name: part.artifact
        for part in (*features.values(), *graphs_of(context, features).values())
    }


@dataclass(frozen=True)
class Candidate:
    context: RunContext
    model: str
    config: dict[str, Any]
    role: str
    """Why it takes part, in words."""

    @classmethod
    def of(cls, context: RunContext, model: str, role: str) -> "Candidate":
        config = context.settings(model, registry.model_type(model).config_type)
        return cls(context, model, config.model_dump(mode="json"), role)

    @cached_property
    def key(self) -> list[Any]:
        inputs = self._inputs(window(self.context))
        contents = {
            name: part.table_digest("ids") if name == "items" else part.digest
            for name, part in inputs.items()
        }
        code = trainings.code(self.model), code_digest(__name__, f"{__package__}.refitting")
        facts = inputs["interactions"].facts
        return [self.context.name, self.model, self.config, contents, facts, code]

    @cached_property
    def judged(self) -> Artifact:
        """With its weights, and each user's score in the window."""

        def build(folder: Path) -> Facts:
            from .refitting import judge

            def log(message: str) -> None:
                self.context.log(f"{self.model}, {self.role}: {message}")

            log("training on the older rows")
            return judge(
                self.model,
                self.config,
                self._inputs(window(self.context)),
                self._checkpoint("judged"),
                folder,
                log,
                self.context.device,
            )

        found = self.context.cached(CANDIDATE, self.key, build).artifact
        self._checkpoint("judged").unlink(missing_ok=True)
        return found

    def refitted(self) -> Artifact:
        inputs = self._inputs(all_rows(self.context))

        def build(folder: Path) -> Facts:
            from .refitting import refit

            self.context.log(f"{self.model}: refitting on all rows")
            return refit(
                self.model,
                self.config,
                inputs,
                self.judged,
                self._checkpoint(CHAMPION),
                folder,
                self.context.device,
            ) | {
                "run_id": digest([CHAMPION, self.key])[: trainings.RUN_ID_LENGTH],
                "dataset": self.context.name,
                "dataset_version": trainings.dataset_version(self.context),
                "overrides": dict(self.context.overrides),
                "experiment": CHAMPION,
            }

        # With its inputs' places: a stored one may name copies of them that have been cleared away.
        places = {name: part.key for name, part in inputs.items()}
        found = self.context.cached(CHAMPION, [self.key, places], build).artifact
        self._checkpoint(CHAMPION).unlink(missing_ok=True)
        return found

    def _inputs(self, rows: Result) -> dict[str, Artifact]:
        content = _content(self.context) if registry.model_type(self.model).reads_content else {}
        return {
            "interactions": rows.artifact,
            "items": ingestion.items(self.context).artifact,
            **content,
        }

    def _checkpoint(self, kind: str) -> Path:
        return self.context.lake.folder("checkpoints") / f"{digest([kind, self.key])}.safetensors"
