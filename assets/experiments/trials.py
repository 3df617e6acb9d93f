"""The one trial runner: a trial is found in the lake, or trained, or recorded as having failed."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from pydantic import BaseModel

from winnowrec.assets.cache.context import NotStoredError, RunContext
from winnowrec.assets.search.simulated_search import Searching
from winnowrec.assets.training.trainings import Training
from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.prepare.noise import Noise
from winnowrec.data_lake.records import runs
from winnowrec.data_lake.records.runs import Attempt, RunRecord
from winnowrec.data_lake.records.stage_records import SimulationRecord
from winnowrec.data_lake.storage.store import Artifact
from winnowrec.models.errors import DeviceError, DivergedError, ModelError
from winnowrec.models.search.methods import method


class Trial(BaseModel, frozen=True):
    model: str
    """Or a search method."""
    seed: int
    labels: dict[str, Any] = {}
    """Its columns in the experiment's table."""
    settings: dict[str, Any] = {}
    """Only those that differ from the clean run's, by their scoped names."""
    noise: Noise | None = None
    number: int | None = None
    """Its place in a search that chooses its settings as it goes."""

    @property
    def is_clean(self) -> bool:
        return not self.settings and not self.noise

    @property
    def work(self) -> str:
        """Trials with the same work share one run."""
        return self.model_dump_json(exclude={"labels"})

    @property
    def columns(self) -> dict[str, Any]:
        return {"model": self.model, "seed": self.seed, "number": self.number, **self.labels}

    def __str__(self) -> str:
        changes = [f"{name.partition('.')[2]} {value}" for name, value in self.settings.items()]
        noise = [f"{self.noise.kind} {self.noise.ratio:.0%}"] if self.noise else []
        return ", ".join([self.model, f"seed {self.seed}", *noise, *changes])


class Outcome(BaseModel, frozen=True):
    trial: Trial
    """As it ran: tuning chooses its settings only then."""
    run_id: str | None = None
    run_key: str | None = None
    valid_score: float | None = None
    seconds: float = 0.0
    metrics: list[dict[str, Any]] = []
    search_key: str | None = None
    rounds: list[dict[str, Any]] = []
    """These two are a search method's. Its `metrics` are then the search's, not its model's."""
    pruned: bool = False
    error: str | None = None

    def figures(self) -> list[dict[str, Any]]:
        """A row for each metric and k, with the test and the validation figure side by side."""
        valid = {(m["metric"], m["k"]): m["value"] for m in self.metrics if m["split"] == "valid"}
        return [
            {"run_id": self.run_id, "valid_value": valid.get((m["metric"], m["k"]))} | m
            for m in self.metrics
            if m["split"] == "test"
        ]


class Pruner:
    """Follows a trial's validation scores, one an epoch."""

    def __init__(self, should_stop: Callable[[int, float], bool], history: str) -> None:
        self.should_stop = should_stop
        self.history = history
        """Of the earlier trials. Under the same history, it stops a trial at the same epoch."""
        self.scores: list[float] = []
        self.stopped = False

    def __call__(self, score: float) -> None:
        self.scores.append(score)
        if self.should_stop(len(self.scores), score):
            self.stopped = True
            raise _PrunedError


class _PrunedError(Exception):
    pass


def run_trial(
    context: RunContext, trial: Trial, experiment: str, pruner: Pruner | None = None
) -> Outcome:
    """Raises `NotStoredError` if the chain only looks and the trial has not been run."""
    try:
        chosen = context.with_settings(trial.settings), trial.model, trial.seed, trial.noise
        if method(trial.model):
            return _searched(trial, Searching(*chosen))
        training = Training(*chosen)
        return _outcome(trial, _ended(training, trial, experiment, pruner), pruner)
    except (DeviceError, ModelError, InputError) as error:
        # These can pass, as when memory is freed or a download works, so the next run tries again.
        return Outcome(trial=trial, error=str(error))


def _searched(trial: Trial, searching: Searching) -> Outcome:
    run, search = (result.artifact for result in searching.result())
    return Outcome(
        trial=trial,
        run_id=RunRecord.of(run).run_id,
        run_key=run.key,
        search_key=search.key,
        **dict(SimulationRecord.of(search)),
    )


def _ended(training: Training, trial: Trial, experiment: str, pruner: Pruner | None) -> Artifact:
    """The finished run, or the record of one that did not finish and never will."""
    name = f"{runs.UNFINISHED_STAGE}/{trial.model}/{trial.seed}"
    diverged, pruned = [training.key], [training.key, pruner and pruner.history]
    for key in (diverged, pruned):
        with suppress(NotStoredError):
            return training.context.looking().cached(name, key, lambda folder: {}).artifact
    started = time.perf_counter()
    try:
        run = training.whole() if trial.is_clean else training.scores_only(experiment, pruner)
    except (DivergedError, _PrunedError) as reason:
        error = str(reason) if isinstance(reason, DivergedError) else None
        attempt = training.recipe.attempt(
            error=error,
            seconds=time.perf_counter() - started,
            epochs=[{"valid_score": score} for score in (pruner.scores if pruner else [])],
        )
        key = diverged if error else pruned
        return training.context.cached(name, key, lambda folder: attempt).artifact
    return run.artifact


def _outcome(trial: Trial, run: Artifact, pruner: Pruner | None) -> Outcome:
    attempt = Attempt.of(run)
    ended = partial(Outcome, trial=trial, seconds=attempt.seconds or 0)
    if attempt.error:
        return ended(error=attempt.error)
    if pruner and not pruner.scores:
        # A stored run meets the pruner too, or the search would depend on what the lake holds.
        with suppress(_PrunedError):
            for epoch in attempt.epochs:
                pruner(epoch["valid_score"])
    if pruner and pruner.stopped:
        return ended(pruned=True, valid_score=max(pruner.scores))
    shared = RunRecord.of(run).model_dump(include={"run_id", "valid_score", "metrics"})
    return ended(run_key=run.key, **shared)
