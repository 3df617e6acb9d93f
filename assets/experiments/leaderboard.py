"""Each model at the settings that did best on validation, over seeds, with paired tests."""

import json
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from statistics import fmean, stdev
from typing import Any

import polars as pl

from winnowrec.assets.cache.context import NotStoredError
from winnowrec.assets.cache.experiment_settings import LeaderboardSettings
from winnowrec.assets.cache.settings import model_scopes, scoped
from winnowrec.assets.training import recipe, trainings
from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.records import runs
from winnowrec.data_lake.records.runs import Attempt, RunRecord
from winnowrec.data_lake.records.studies import Row, seed_list
from winnowrec.data_lake.storage.files import digest
from winnowrec.models.errors import ModelError
from winnowrec.models.recommenders import registry
from winnowrec.models.search.methods import method
from winnowrec.models.significance import holm, paired_p_value

from .experiment import Experiment
from .subjects import Subject
from .trials import Outcome, Trial, run_trial


class Leaderboard(Experiment[LeaderboardSettings]):
    name = "leaderboard"
    default_models = ("winnow", "jbm_diff", "lightgcn", "popularity")
    identity = ()

    @cached_property
    def models(self) -> list[str]:
        """By default, also any other that has been trained on this data."""
        for name in filter(method, self.settings.models):
            raise InputError(f"{name} is a search method. Compare those with --select searches.")
        trained = (run.model for run in self._earlier if isinstance(run, RunRecord))
        return list(dict.fromkeys(self.settings.models or [*self.default_models, *trained]))

    def trials(self) -> list[Trial]:
        """The clean runs, and the best other settings unless those are known to do worse."""
        trials = []
        for model in self.models:
            best = self._best_earlier(model)
            for settings in [{}, best] if best else [{}]:
                trials += [Trial(model=model, seed=s, settings=settings) for s in self.seeds(model)]
        return trials

    def is_own(self, clean_runs: Mapping[str, Sequence[str]]) -> bool:
        """A given setting is not searched over, even where it is the dataset's own value."""
        return super().is_own(clean_runs) and not any(map(self._given, self.models))

    def rows(self, outcomes: Sequence[Outcome]) -> list[Row]:
        models = dict.fromkeys(outcome.trial.model for outcome in outcomes if outcome.run_id)
        chosen = {model: _chosen(model, outcomes) for model in models}
        seedless = {model: chosen.pop(model) for model in models if not Subject(model).uses_seed}
        chosen = _on_shared_seeds(chosen) | seedless
        rows = [row for ended in chosen.values() for row in self._summary(ended)]
        by_user = {model: self._by_user(ended) for model, ended in chosen.items()}
        p_values = {}
        for row in rows:
            figure = row["metric"], row["k"]
            others = [r for r in rows if (r["metric"], r["k"]) == figure and r is not row]
            row |= dict.fromkeys(["rival", "lead", "p_value"])
            if others and figure in by_user[row["model"]]:
                rival = max(others, key=lambda other: other["mean"])
                row |= {"rival": rival["model"], "lead": row["mean"] - rival["mean"]}
                sides = (by_user[side["model"]][figure] for side in (row, rival))
                p_values[_comparison(row)] = paired_p_value(*sides)
        corrected = dict(zip(p_values, holm(list(p_values.values())), strict=True))
        return [row | {"p_value": corrected.get(_comparison(row))} for row in rows]

    @cached_property
    def _earlier(self) -> list[Attempt]:
        """Every training on this very data and split, without noise, by the models as they are."""
        lake, version = self.context.lake, recipe.dataset_version(self.context)
        finished = map(RunRecord.of, lake.artifacts(runs.STAGE))
        return [
            run
            for run in (*finished, *map(Attempt.of, lake.artifacts(runs.UNFINISHED_STAGE)))
            if (run.dataset, run.dataset_version) == (self.context.name, version)
            and run.model in registry.registered()
            and run.code == recipe.code(run.model)
            and not run.noise
        ]

    def _best_earlier(self, model: str) -> dict[str, Any]:
        """Settings are compared at their lowest seed, so that adding seeds changes no choice."""
        finished = [r for r in self._earlier if r.model == model and isinstance(r, RunRecord)]
        by_seed = sorted(finished, key=lambda run: run.seed, reverse=True)
        lowest = {digest(run.settings): run for run in by_seed}.values()
        for run in sorted(lowest, key=lambda run: run.valid_score or 0, reverse=True):
            changes = self.changes(model, run.settings)
            if changes.keys() & self._given(model):
                continue  # what this run was told to use holds for every model
            # A run on items' earlier texts or images is not found again.
            with suppress(NotStoredError, InputError, ModelError):
                varied = self.context.with_settings(changes)
                _ = trainings.Training(varied, model, run.seed).key  # rebuilds what gc has freed
                trial = Trial(model=model, seed=run.seed, settings=changes)
                if run_trial(self.context.looking(), trial, self.name).run_id:
                    return changes
        return {}

    def _given(self, model: str) -> set[str]:
        return set(scoped(model_scopes(model), self.context.overrides))

    def _summary(self, ended: list[Outcome]) -> list[Row]:
        trial, values = ended[0].trial, defaultdict(list)
        for outcome in ended:
            for figures in outcome.figures():
                values[figures["metric"], figures["k"]].append(figures["value"])
        tried = {digest(run.settings) for run in self._earlier if run.model == trial.model}
        shared = {
            "model": trial.model,
            "split_method": self.data.split_method,
            "seeds": len(ended),
            "seed_list": seed_list(outcome.trial.seed for outcome in ended),
            "valid_score": fmean(outcome.valid_score or 0 for outcome in ended),
            "train_seconds": fmean(outcome.seconds for outcome in ended),
            "settings": json.dumps(trial.settings),
            "settings_tried": len(tried),
            "run_ids": [outcome.run_id for outcome in ended],
        }
        return [
            shared
            | {"metric": metric, "k": k, "mean": fmean(figures)}
            | {"deviation": stdev(figures) if len(figures) > 1 else None}
            for (metric, k), figures in values.items()
        ]

    def _by_user(self, ended: list[Outcome]) -> dict[tuple[Any, ...], Any]:
        """For each metric and k, each user's mean over the seeds."""
        stored = (self.context.lake.get(runs.STAGE, str(outcome.run_key)) for outcome in ended)
        rows = pl.concat(artifact.read("user_metrics") for artifact in stored)
        means = rows.group_by("metric", "k", "user_id").agg(pl.col("value").mean()).sort("user_id")
        return {figure: part["value"].to_numpy() for figure, part in means.group_by("metric", "k")}


def _chosen(model: str, outcomes: Sequence[Outcome]) -> list[Outcome]:
    """The finished runs of the model's best settings."""
    by_settings = defaultdict(list)
    for outcome in sorted(outcomes, key=lambda outcome: outcome.trial.seed):
        if outcome.trial.model == model and outcome.run_id:
            by_settings[digest(outcome.trial.settings)].append(outcome)
    best = max(_on_shared_seeds(by_settings).items(), key=lambda item: item[1][0].valid_score or 0)
    return by_settings[best[0]]


def _on_shared_seeds(groups: dict[str, list[Outcome]]) -> dict[str, list[Outcome]]:
    """Only the seeds that all have finished. If there is none, the fewest groups are left out."""
    counts = Counter(outcome.trial.seed for ended in groups.values() for outcome in ended)
    seeds = {name: {outcome.trial.seed for outcome in ended} for name, ended in groups.items()}
    seeds = {name: own for name, own in seeds.items() if counts.most_common()[0][0] in own}
    return {
        name: [o for o in groups[name] if all(o.trial.seed in own for own in seeds.values())]
        for name in seeds
    }


def _comparison(row: Row) -> tuple[Any, ...]:
    """The first and the second model are each other's rival, and that is one test."""
    return frozenset([row["model"], row["rival"]]), row["metric"], row["k"]
