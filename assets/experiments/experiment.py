"""What every experiment is: a list of trials on one dataset, and a table made of their outcomes."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, ClassVar

from winnowrec.assets.cache.context import NotStoredError, RunContext
from winnowrec.assets.cache.experiment_settings import ExperimentSettings
from winnowrec.assets.cache.settings import scoped
from winnowrec.assets.features.content_graphs import item_graphs
from winnowrec.assets.ingest import ingestion
from winnowrec.assets.search.simulated_search import Searching
from winnowrec.assets.training.trainings import Training
from winnowrec.data_lake.records.stage_records import InteractionsRecord
from winnowrec.data_lake.records.studies import Row
from winnowrec.data_lake.storage.current import Current
from winnowrec.data_lake.storage.files import digest

from .subjects import Subject
from .trials import Outcome, Trial, run_trial

# A step costs about a second, and a trial on this many rows about thirty.
_ROWS_A_STEP = 100_000
_LEAST_STEPS = 16


class Experiment[SettingsT: ExperimentSettings](ABC):
    name: ClassVar[str]
    default_models: ClassVar[tuple[str, ...]]
    identity: ClassVar[tuple[str, ...]]
    """A later sweep replaces the rows that agree with one of its trials in these columns."""

    def __init__(self, context: RunContext, settings: SettingsT) -> None:
        self.context, self.settings = context, settings

    @abstractmethod
    def trials(self) -> list[Trial]: ...

    @cached_property
    def models(self) -> list[str]:
        return list(dict.fromkeys(self.settings.models or self.default_models))

    @cached_property
    def data(self) -> InteractionsRecord:
        return InteractionsRecord.of(ingestion.interactions(self.context).artifact)

    @property
    def threads(self) -> int:
        return self.settings.threads or 1

    def basis(self, model: str) -> str:
        """Builds whatever the model's clean run needs."""
        kind = Searching if Subject(model).method else Training
        return digest(kind(self.context, model, 0).key)

    def is_own(self, clean_runs: Mapping[str, Sequence[str]]) -> bool:
        """Whether this run's settings made no difference, given each model's clean results."""
        current = {e.key for e in Current(self.context.lake, self.context.name).entries().values()}
        return all(current.intersection(keys) for keys in clean_runs.values())

    def stored(self, trials: Sequence[Trial]) -> Iterator[tuple[Trial, Outcome]]:
        """Those of `trials` that need no work."""
        looking = self.context.looking()
        for trial in trials:
            with suppress(NotStoredError):
                yield trial, run_trial(looking, trial, self.name)

    def batches(self, pending: Sequence[Trial]) -> list[list[Trial]]:
        """The trials of each step. Short ones share a step."""
        rows = self.data.interactions
        size = max(1, min(_ROWS_A_STEP // rows, math.ceil(len(pending) / _LEAST_STEPS)))
        return [list(pending[start : start + size]) for start in range(0, len(pending), size)]

    def run(self, batch: Sequence[Trial]) -> Iterator[tuple[Trial, Outcome]]:
        return ((trial, run_trial(self.context, trial, self.name)) for trial in batch)

    def rows(self, outcomes: Sequence[Outcome]) -> list[Row]:
        """Of the experiment's table."""
        return [o.trial.columns | figures for o in outcomes for figures in o.figures()]

    def comparisons(self, outcomes: Sequence[Outcome]) -> list[Row]:
        """Rows of the table `search_tests`."""
        return []

    def conclude(self, outcomes: Sequence[Outcome]) -> None:  # noqa: B027
        """Called once the table is stored."""

    def seeds(self, model: str) -> list[int]:
        seeds = list(dict.fromkeys(self.settings.seeds))
        return seeds if Subject(model).uses_seed else seeds[:1]

    def modalities(self, model: str) -> list[str]:
        """Those that the dataset has and the model reads."""
        return list(item_graphs(self.context)) if Subject(model).model_type.reads_content else []

    def changes(self, model: str, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Those of `settings` that the model reads and that differ from its clean run's."""
        scopes = Subject(model).scopes
        clean = self.context.values(scopes)
        varied = self.context.with_settings(scoped(scopes, settings)).values(scopes)
        return {name: value for name, value in varied.items() if value != clean[name]}
