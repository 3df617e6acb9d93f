"""One run of one experiment, in three parts that may be on different hosts and share the lake."""

import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from winnowrec.assets.training.recipe import dataset_version
from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.records import studies
from winnowrec.data_lake.records.studies import Study
from winnowrec.data_lake.storage.files import digest, write_atomically
from winnowrec.data_lake.storage.store import Lake

from .ablation import Ablation
from .experiment import Experiment
from .leaderboard import Leaderboard
from .robustness import Robustness
from .searches import Searches
from .sensitivity import Sensitivity
from .trials import Outcome, Trial
from .tuning import Tuning

EXPERIMENTS: dict[str, type[Experiment[Any]]] = {
    kind.name: kind for kind in (Robustness, Ablation, Sensitivity, Tuning, Leaderboard, Searches)
}


class _DatasetPlan(BaseModel):
    version: str
    bases: dict[str, str]
    trials: list[Trial]
    threads: int


class _Step(BaseModel):
    dataset: str
    trials: list[Trial]


class _Plan(BaseModel):
    datasets: dict[str, _DatasetPlan] = {}
    steps: list[_Step] = []
    stored: int = 0
    started: float = 0.0
    resumed: bool = False
    """Made by a re-execution that skipped the planning, so no process was started for each step."""

    @property
    def pending(self) -> int:
        return sum(len(step.trials) for step in self.steps)


@dataclass(frozen=True)
class Finished:
    studies: list[Study]
    trials: int
    trained: int
    """How many of the trials were not in the lake at the start."""


@dataclass(frozen=True)
class Sweep:
    """Its folder holds the plan and a small file for each ended trial. The runs are cached."""

    lake: Lake
    name: str
    """Unique to this run. A re-execution has its own, and learns from the lake what is left."""
    datasets: Sequence[str]
    experiment: Callable[[str], Experiment[Any]]
    """For a dataset's name."""
    log: Callable[[str], None]

    def plan(self) -> int:
        """Build what the trials rest on, and share the missing ones out. Returns how many steps."""
        return len(self._plan(resumed=False).steps)

    def run_step(self, number: int) -> None:
        """A re-execution starts only the steps that were cut off, so these share all the work."""
        plan = self._plan()
        if not plan.resumed:
            self._run(plan, number)
            return
        for free in range(len(plan.steps)):
            if self._claim(free):
                self._run(plan, free)

    def finish(self) -> Finished:
        """Store the tables, having first run each step that has not ended."""
        plan, found = self._plan(), []
        for number in range(len(plan.steps)):
            if not (self._folder / f"{number}.ended").exists():
                self._run(plan, number)
        for dataset, part in plan.datasets.items():
            experiment = self.experiment(dataset)
            outcomes = list(self._outcomes(dataset, part.trials))
            study = _study(experiment, part, outcomes)
            studies.record(self.lake, study, experiment.identity, [t.columns for t in part.trials])
            experiment.conclude(outcomes)
            found.append(study)
        trials = self._ended()
        shutil.rmtree(self._folder)
        return Finished(found, trials, trials - plan.stored)

    def _plan(self, *, resumed: bool = True) -> _Plan:
        """The first process to ask makes it."""
        path = self._folder / "plan.json"
        with self.lake.lock(f"sweep-{self.name}"):
            if not path.exists():
                plan = _Plan(resumed=resumed)
                for dataset in self.datasets:
                    self._plan_dataset(plan, dataset)
                plan.started = time.time()
                write_atomically(path, plan.model_dump_json())
        return _Plan.model_validate_json(path.read_bytes())

    def _claim(self, number: int) -> bool:
        with suppress(FileExistsError):
            (self._folder / f"{number}.claimed").touch(exist_ok=False)
            return True
        return False

    def _run(self, plan: _Plan, number: int) -> None:
        step = plan.steps[number]
        experiment = self.experiment(step.dataset)
        experiment.context.log = lambda message: None  # epochs of parallel trials would interleave
        self._require_same_data(experiment, plan)
        with _threads(plan.datasets[step.dataset].threads):
            for trial, outcome in experiment.run(step.trials):
                self._note(step.dataset, trial, outcome)
                self.log(self._progress(plan, outcome))
        (self._folder / f"{number}.ended").touch()

    def _plan_dataset(self, plan: _Plan, dataset: str) -> None:
        experiment = self.experiment(dataset)
        self.log(f"{experiment.name} on {dataset}")
        bases = {model: experiment.basis(model) for model in experiment.models}
        trials = experiment.trials()
        pending = {trial.work: trial for trial in trials}
        count = len(pending)
        for trial, outcome in experiment.stored(list(pending.values())):
            self._note(dataset, trial, outcome)
            del pending[trial.work]
        self.log(
            f"{experiment.name} on {dataset}: {count:,} trials of {', '.join(experiment.models)}; "
            f"{count - len(pending):,} are in the lake, {len(pending):,} to run"
        )
        plan.stored += count - len(pending)
        version, threads = dataset_version(experiment.context), experiment.threads
        plan.datasets[dataset] = _DatasetPlan(
            version=version, bases=bases, trials=trials, threads=threads
        )
        batches = experiment.batches(list(pending.values()))
        plan.steps += [_Step(dataset=dataset, trials=batch) for batch in batches]

    def _require_same_data(self, experiment: Experiment[Any], plan: _Plan) -> None:
        planned = plan.datasets[experiment.context.name].bases
        if any(experiment.basis(model) != basis for model, basis in planned.items()):
            raise InputError(
                f"The data, settings or code of {experiment.context.name} are not those that this "
                "sweep was planned with. Run it again; its finished trials are kept."
            )

    def _progress(self, plan: _Plan, outcome: Outcome) -> str:
        done = self._ended() - plan.stored
        left = (time.time() - plan.started) * (plan.pending - done) / done
        result = outcome.error or f"validation {outcome.valid_score:.4f}"
        verdict = "failed. " if outcome.error else "pruned at " if outcome.pruned else ""
        return (
            f"[{done}/{plan.pending}, about {timedelta(seconds=round(left))} left] "
            f"{outcome.trial}: {verdict}{result}"
        )

    @property
    def _folder(self) -> Path:
        return self.lake.root / "sweeps" / self.name

    def _ended(self) -> int:
        return len(list(self._folder.glob("*.outcome")))

    def _path(self, dataset: str, trial: Trial) -> Path:
        return self._folder / f"{digest([dataset, trial.work])}.outcome"

    def _note(self, dataset: str, trial: Trial, outcome: Outcome) -> None:
        write_atomically(self._path(dataset, trial), outcome.model_dump_json())

    def _outcomes(self, dataset: str, trials: list[Trial]) -> Iterator[Outcome]:
        """Trials that shared a run each get it under their own labels."""
        for trial in trials:
            if (path := self._path(dataset, trial)).exists():  # a budget of time leaves some out
                outcome = Outcome.model_validate_json(path.read_bytes())
                labelled = outcome.trial.model_copy(update={"labels": trial.labels})
                yield outcome.model_copy(update={"trial": labelled})


def _study(experiment: Experiment[Any], plan: _DatasetPlan, outcomes: list[Outcome]) -> Study:
    clean = [outcome for outcome in outcomes if outcome.trial.is_clean and outcome.run_key]
    failed = {outcome.trial.work: outcome for outcome in outcomes if outcome.error}.values()
    clean_runs = {
        model: sorted({str(o.search_key or o.run_key) for o in clean if o.trial.model == model})
        for model in plan.bases
    }
    return Study(
        experiment=experiment.name,
        dataset=experiment.context.name,
        dataset_version=plan.version,
        overrides={} if experiment.is_own(clean_runs) else dict(experiment.context.overrides),
        own_settings=to_jsonable_python(experiment.context.own_settings),
        bases=plan.bases,
        clean_runs=clean_runs,
        rows=experiment.rows(outcomes),
        failures=[o.trial.columns | {"trial": str(o.trial), "error": o.error} for o in failed],
        comparisons=experiment.comparisons(outcomes),
    )


@contextmanager
def _threads(count: int) -> Iterator[None]:
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
