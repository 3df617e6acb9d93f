"""Optuna's TPE with median pruning, which is shown validation scores and nothing else.

A search is seeded and sequential, and is not stored: replaying it over the lake's finished trials
brings it to where it stopped.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import joblib

from winnowrec.assets.cache.context import NotStoredError, RunContext
from winnowrec.assets.cache.experiment_settings import TuningSettings
from winnowrec.assets.cache.settings import scoped
from winnowrec.data_lake.errors import InputError, unknown
from winnowrec.data_lake.records.datasets import DatasetsFile
from winnowrec.data_lake.records.studies import Row
from winnowrec.data_lake.storage.files import digest
from winnowrec.models.recommenders import registry
from winnowrec.models.settings import Range

from .experiment import Experiment
from .subjects import Subject
from .trials import Outcome, Pruner, Trial, run_trial

if TYPE_CHECKING:
    import optuna

_DEFAULT_TRIALS, _MOST_TIMED_TRIALS = 30, 500
_UNPRUNED_TRIALS, _UNPRUNED_EPOCHS = 3, 3
_RANDOM_TRIALS = 6


class Tuning(Experiment[TuningSettings]):
    name = "tuning"
    default_models = (registry.DEFAULT_MODEL,)
    identity = ("model",)

    @property
    def threads(self) -> int:
        """A model's trials follow one another, so they share the cores only with other models'."""
        return self.settings.threads or max(1, int(joblib.cpu_count()) // len(self.models))

    def trials(self) -> list[Trial]:
        """Places for trials. Each gets its settings when the ones before it have ended."""
        read = {name for model in self.models for name in self._space(model)}
        for name in sorted(self.settings.space.keys() - read):
            raise unknown("setting in space", name, read)
        return [trial for model in self.models for trial in self._places(model)]

    def stored(self, trials: Sequence[Trial]) -> Iterator[tuple[Trial, Outcome]]:
        for model in self.models:
            with suppress(NotStoredError):
                yield from self._search(self.context.looking(), model)

    def batches(self, pending: Sequence[Trial]) -> list[list[Trial]]:
        return [batch for m in self.models if (batch := [t for t in pending if t.model == m])]

    def run(self, batch: Sequence[Trial]) -> Iterator[tuple[Trial, Outcome]]:
        return (ended for ended in self._search(self.context, batch[0].model) if ended[0] in batch)

    def rows(self, outcomes: Sequence[Outcome]) -> list[Row]:
        winners = self._winners(outcomes)
        return [
            outcome.trial.columns
            | {
                "settings": json.dumps(outcome.trial.settings),
                "state": "failed" if outcome.error else "pruned" if outcome.pruned else "finished",
                "is_best": outcome is winners.get(outcome.trial.model),
            }
            | outcome.model_dump(include={"valid_score", "seconds", "run_id"})
            for outcome in outcomes
        ]

    def conclude(self, outcomes: Sequence[Outcome]) -> None:
        context = self.context
        winners = self._winners(outcomes)
        # A model that inherits settings goes last, so that its own are pinned where they differ.
        for model in sorted(
            winners, key=lambda m: bool(Subject(m).model_type.config_type.inherits)
        ):
            winner = winners[model]
            context.log(f"Best on validation, {winner.valid_score:.4f}: {winner.trial}")
            if self.settings.adopt:
                # With what this run overrode, since the winner won under those settings too.
                scopes = Subject(model).scopes
                own = RunContext(context.folder, context.name).values(scopes)
                won = context.with_settings(winner.trial.settings).values(scopes)
                changed = {name: value for name, value in won.items() if value != own[name]}
                DatasetsFile(context.folder).update_settings(context.name, changed)
                context.log(f"These are now {context.name}'s own settings for {model}.")

    def _places(self, model: str) -> list[Trial]:
        settings = self.settings
        count = settings.trials or (_MOST_TIMED_TRIALS if settings.minutes else _DEFAULT_TRIALS)
        seed = settings.seeds[0]
        return [Trial(model=model, seed=seed, number=n) for n in range(count)]

    def _space(self, model: str) -> dict[str, Any]:
        given = self.settings.space or Subject(model).space
        space = {
            n: choices for n, choices in given.items() if scoped(Subject(model).scopes, {n: 0})
        }
        if not space:
            raise InputError(f"{model} has nothing to tune. Name settings of its own in `space`.")
        for name, choices in space.items():
            for value in (choices.low, choices.high) if isinstance(choices, Range) else choices:
                self.changes(model, {name: value})  # refuses a value that the model would
        return space

    def _search(self, context: RunContext, model: str) -> Iterator[tuple[Trial, Outcome]]:
        import optuna
        from optuna.trial import TrialState

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        study = optuna.create_study(
            direction="maximize",
            sampler=optuna.samplers.TPESampler(
                seed=self.settings.seeds[0], n_startup_trials=_RANDOM_TRIALS
            ),
            pruner=optuna.pruners.MedianPruner(
                n_startup_trials=_UNPRUNED_TRIALS, n_warmup_steps=_UNPRUNED_EPOCHS
            ),
        )
        space, history, seconds = self._space(model), "", 0.0
        for place in self._places(model):
            asked = study.ask()
            # The first trial is the clean run, so that the winner is never worse than it.
            chosen = _suggested(asked, space) if place.number else {}
            trial = place.model_copy(update={"settings": self.changes(model, chosen)})
            outcome = run_trial(context, trial, self.name, _pruner(asked, history))
            if outcome.run_id:
                study.tell(asked, outcome.valid_score)
            else:
                study.tell(asked, state=TrialState.PRUNED if outcome.pruned else TrialState.FAIL)
            yield place, outcome
            history = digest([history, trial.work, outcome.valid_score])
            seconds += outcome.seconds
            if self.settings.minutes and seconds >= 60 * self.settings.minutes:
                return

    def _winners(self, outcomes: Sequence[Outcome]) -> dict[str, Outcome]:
        finished = [outcome for outcome in outcomes if outcome.run_id]
        ranked = sorted(finished, key=lambda outcome: outcome.valid_score or 0, reverse=True)
        return {outcome.trial.model: outcome for outcome in reversed(ranked)}


def _suggested(asked: optuna.Trial, space: dict[str, Any]) -> dict[str, Any]:
    def suggest(name: str, choices: Range | Sequence[Any]) -> Any:
        if not isinstance(choices, Range):
            return choices[asked.suggest_categorical(name, range(len(choices)))]
        low, high = choices.low, choices.high
        if isinstance(low, int) and isinstance(high, int):
            return asked.suggest_int(name, low, high, log=choices.log)
        rounded = float(f"{asked.suggest_float(name, low, high, log=choices.log):.3g}")
        return min(max(rounded, low), high)

    return {name: suggest(name, choices) for name, choices in space.items()}


def _pruner(asked: optuna.Trial, history: str) -> Pruner:
    def should_stop(epoch: int, score: float) -> bool:
        asked.report(score, epoch)
        return asked.should_prune()

    return Pruner(should_stop, history)
