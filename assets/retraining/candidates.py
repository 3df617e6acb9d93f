"""A model with its hyperparameters: validated on the newest rows, or refitted on all."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from winnowrec.assets.cache.code_digest import code_digest
from winnowrec.assets.cache.context import Result, RunContext, stage
from winnowrec.assets.cache.settings import ChampionSettings, ListSettings
from winnowrec.assets.ingest import ingestion
from winnowrec.assets.training.recipe import Recipe
from winnowrec.assets.training.recipe import code as recipe_code
from winnowrec.data_lake.gate.windows import with_window
from winnowrec.data_lake.prepare.event_log import EventLog
from winnowrec.data_lake.prepare.summaries import all_training, summaries, write_tables
from winnowrec.data_lake.records.runs import RunRecord
from winnowrec.data_lake.records.serving import CANDIDATE, CHAMPION
from winnowrec.data_lake.records.stage_records import CandidateRecord, SplitRecord
from winnowrec.data_lake.storage.files import digest
from winnowrec.data_lake.storage.store import Artifact
from winnowrec.models.recommenders import registry
from winnowrec.models.settings import Settings

if TYPE_CHECKING:
    from winnowrec.assets.training.fitting import Fitting


def code() -> str:
    """With the default candidate's; the others are a dataset's settings."""
    return digest([code_digest(__name__), recipe_code(registry.DEFAULT_MODEL)])


@stage
def window(context: RunContext) -> Result:
    rows = ingestion.interactions(context).artifact
    least = context.settings("champion", ChampionSettings).window_users
    repeats = context.settings("recommendations", ListSettings).allow_repeats
    rules = SplitRecord.of(rows)

    def build(folder: Path) -> SplitRecord:
        log = EventLog.within_splits(rows.read("events"))
        log, own_rules = with_window(log, rules, least, repeats)
        write_tables(tables := summaries(log, own_rules), folder)
        older = tables["interactions"].filter(split="train")
        older.select("user_id", "item_id").write_parquet(folder / "training.parquet")
        return own_rules

    return context.cached("window", [rows.table_digest("events"), window_setup(context)], build)


@stage
def all_rows(context: RunContext, rules: SplitRecord) -> Result:
    """As training rows. `rules` are a window's."""
    rows = ingestion.interactions(context).artifact

    def build(folder: Path) -> SplitRecord:
        log = EventLog.within_splits(rows.read("events"))
        write_tables(all_training(log, rules), folder)
        return rules

    return context.cached("all_rows", [rows.table_digest("events"), rules, _rows_code()], build)


def window_setup(context: RunContext) -> list[Any]:
    """All that decides the window, but for the events."""
    rules = SplitRecord.of(ingestion.interactions(context).artifact)
    return [
        rules.model_dump(exclude={"split_method", "allow_repeats"}),
        context.settings("champion", ChampionSettings).window_users,
        context.settings("recommendations", ListSettings).allow_repeats,
        _rows_code(),
    ]


def _rows_code() -> str:
    return code_digest(__name__, with_window.__module__, summaries.__module__)


@dataclass(frozen=True)
class Candidate:
    recipe: Recipe
    role: str
    """Why it takes part, in words."""

    @classmethod
    def of(
        cls, context: RunContext, model: str, role: str, config: Settings | None = None
    ) -> Candidate:
        config = config or context.settings(model, registry.model_type(model).config_type)
        rows = window(context)
        return cls(Recipe(context, model, config, rows=rows, reviewed_rows=rows), role)

    def __str__(self) -> str:
        return f"{self.recipe.model} ({self.role})"

    @cached_property
    def key(self) -> list[Any]:
        return [self.recipe.model, self.recipe.key, code_digest(__name__)]

    @cached_property
    def validated(self) -> Artifact:
        """With its weights, and each user's score in the window."""

        def work(fitting: Fitting, folder: Path) -> CandidateRecord:
            fitting.train()
            return fitting.validate(folder)

        return self.recipe.stored(CANDIDATE, self.key, str(self), work).artifact

    @cached_property
    def record(self) -> CandidateRecord:
        return CandidateRecord.of(self.validated)

    def refitted(self) -> Artifact:
        context = self.recipe.context
        rules = SplitRecord.of(window(context).artifact)
        recipe = replace(self.recipe, rows=all_rows(context, rules))

        def work(fitting: Fitting, folder: Path) -> RunRecord:
            fitting.refit(self.validated, self.record.best_epoch)
            fitting.save_weights(folder)
            chosen = self.record.model_dump()
            return recipe.record(fitting, self.key, **chosen, epochs=[], experiment=CHAMPION)

        # With its inputs' places: a stored one may name copies of them that have been cleared away.
        key = [self.key, [part.artifact.key for part in recipe.inputs]]
        return recipe.stored(CHAMPION, key, recipe.model, work).artifact
