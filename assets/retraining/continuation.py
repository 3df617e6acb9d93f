"""The champion, trained further on the new rows, and the reasons for a full training instead."""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from winnowrec.assets.cache.code_digest import code_digest
from winnowrec.assets.cache.context import RunContext
from winnowrec.assets.cache.settings import ChampionSettings
from winnowrec.assets.training.event_inputs import end_of
from winnowrec.assets.training.recipe import Recipe
from winnowrec.data_lake.gate.changes import Changes
from winnowrec.data_lake.prepare.id_index import IdIndex
from winnowrec.data_lake.prepare.splits import FORECASTING
from winnowrec.data_lake.records.runs import FullTraining, RunRecord
from winnowrec.data_lake.records.serving import CHAMPION
from winnowrec.data_lake.records.stage_records import SplitRecord
from winnowrec.data_lake.storage.store import WEIGHTS, Artifact
from winnowrec.models.events import DAY_SECONDS
from winnowrec.models.recommenders import registry

from .candidates import all_rows

if TYPE_CHECKING:
    from winnowrec.assets.training.fitting import Fitting


@dataclass(frozen=True)
class Continuation:
    context: RunContext
    parent: Artifact
    """A champion that is undamaged, and whose model is as it was."""

    @cached_property
    def record(self) -> RunRecord:
        """The parent's."""
        return RunRecord.of(self.parent)

    @cached_property
    def rules(self) -> SplitRecord:
        """What the window of the last full training decided holds until the next."""
        return SplitRecord.of(self._then["interactions"])

    @cached_property
    def changes(self) -> Changes:
        return Changes.between(self._then["interactions"].read("events"), self._now.read("events"))

    @property
    def is_needed(self) -> bool:
        """Whether anything that the model reads is new."""
        now = {part.name: part.artifact.files for part in self._recipe.inputs}
        return now.keys() != self._then.keys() or any(
            not files.items() <= self._then[name].files.items() for name, files in now.items()
        )

    def obstacle(self) -> str | None:
        """Why it takes a full training, whatever the parent's scores."""
        settings = self.context.settings("champion", ChampionSettings)
        if not registry.model_type(self.record.model).can_continue():
            return f"{self.record.model} cannot continue from its weights."
        if lost := len(self.changes.gone):
            return f"{lost:,} of the champion's rows have gone or changed."
        if self.rules.split_method in FORECASTING and self.changes.added["timestamp"].has_nulls():
            return "Some new rows have no time."
        if {part.name for part in self._recipe.inputs} != self._then.keys():
            return "The items have gained or lost a modality."
        full, now = self._full, _extent(self._now, self.record.run_id)
        if (share := now.events / full.events - 1) >= (most := settings.full_training_share):
            return (
                f"The rows have grown by {share:.0%} since the last full training, "
                f"and full_training_share is {most:g}."
            )
        days = (now.end_seconds - full.end_seconds) / DAY_SECONDS
        if days >= (most := settings.full_training_days):
            return (
                f"The rows go on for {math.floor(days):,} days after the last full training, "
                f"and full_training_days is {most:g}."
            )
        return None

    def trained(self) -> Artifact:
        recipe, record = self._recipe, self.record

        def work(fitting: Fitting, folder: Path) -> RunRecord:
            items = IdIndex(self._then["items"].read("ids").to_series())
            fitting.train_further(self.parent, items, self.changes.added)
            fitting.save_weights(folder)
            chosen = record.model_dump(include={"best_epoch", "valid_score", "objective"})
            lineage = {"parent_run_id": record.run_id, "full_training": self._full}
            return recipe.record(fitting, key, **chosen, **lineage, experiment=CHAMPION)

        parent = [self.parent.key, self.parent.files[WEIGHTS]]
        places = [part.artifact.key for part in recipe.inputs]
        key = [parent, recipe.key, places, code_digest(__name__, Changes.__module__)]
        return recipe.stored(CHAMPION, key, record.model, work).artifact

    @cached_property
    def _then(self) -> dict[str, Artifact]:
        return self.context.lake.get_all(self.record.inputs)

    @property
    def _now(self) -> Artifact:
        return all_rows(self.context, self.rules).artifact

    @cached_property
    def _full(self) -> FullTraining:
        return self.record.full_training or _extent(self._then["interactions"], self.record.run_id)

    @cached_property
    def _recipe(self) -> Recipe:
        model, rows = self.record.model, all_rows(self.context, self.rules)
        config = registry.model_type(model).config_type.model_validate(self.record.config)
        return Recipe(self.context, model, config, rows=rows, parent=self.record)


def _extent(rows: Artifact, run_id: str) -> FullTraining:
    times = rows.read("events", "timestamp")
    return FullTraining(run_id=run_id, events=len(times), end_seconds=end_of(times.lazy()))
