"""Each search method on simulated users, round by round, and whether it beats simpler ones."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import permutations
from typing import Any

import polars as pl
from numpy.typing import NDArray

from winnowrec.assets.cache.experiment_settings import SearchesSettings
from winnowrec.assets.search import simulated_search
from winnowrec.data_lake.records.studies import Row, seed_list
from winnowrec.models.search import methods
from winnowrec.models.search.methods import Strategy
from winnowrec.models.significance import holm, paired_p_value

from .experiment import Experiment
from .subjects import Subject
from .trials import Outcome, Trial


class Searches(Experiment[SearchesSettings]):
    name = "searches"
    default_models = (
        methods.RANDOM, "ddm_aeda", "ddm_aeda_static", "ddm_aeda_greedy", "mlp_ieda",
        "rbm_msh_ieda", "dsvae_ieda", "winnow",
    )  # fmt: skip
    identity = ("model", "seed")

    @cached_property
    def models(self) -> list[str]:
        """A model's name stands for every method that it can serve."""
        named = self.settings.models or self.default_models
        found = ([name] if methods.method(name) else methods.of_model(name) for name in named)
        return list(dict.fromkeys(name for names in found for name in names))

    def trials(self) -> list[Trial]:
        """A method that draws nothing runs once, and that result is its row under every seed."""
        seeds = list(dict.fromkeys(self.settings.seeds))
        return [
            Trial(model=name, seed=s if Subject(name).uses_seed else seeds[0], labels={"seed": s})
            for name in self.models
            for s in seeds
        ]

    def batches(self, pending: Sequence[Trial]) -> list[list[Trial]]:
        """The methods of one training share a step; apart, they would wait for each other."""
        by_training = defaultdict(list)
        for trial in sorted(pending, key=lambda trial: trial.seed):
            by_training[Subject(trial.model).model, trial.seed].append(trial)
        return list(by_training.values())

    def rows(self, outcomes: Sequence[Outcome]) -> list[Row]:
        return [
            outcome.trial.columns | {"method": outcome.trial.model, "run_id": outcome.run_id} | row
            for outcome in outcomes
            for row in outcome.rounds
        ]

    def comparisons(self, outcomes: Sequence[Outcome]) -> list[Row]:
        """Against random, and against the static and the greedy use of the method's own model."""
        found = [
            self.context.lake.get(simulated_search.STAGE, outcome.search_key)
            .read("found")
            .with_columns(method=pl.lit(outcome.trial.model), seed=outcome.trial.columns["seed"])
            for outcome in outcomes
            if outcome.search_key
        ]
        if not found:
            return []
        sides = pl.concat(found).sort("pool", "method").partition_by("pool", "method", as_dict=True)
        rows: list[Row] = []
        for ((pool, name), ours), ((other_pool, rival), theirs) in permutations(sides.items(), 2):
            seeds = sorted(set(ours["seed"]) & set(theirs["seed"]))
            if seeds and pool == other_pool and _is_rival(str(name), str(rival)):
                first, second = (_by_user(side, seeds) for side in (ours, theirs))
                rows.append(
                    {"pool": pool, "method": name, "rival": rival, "users": len(first)}
                    | {"liked_found": first.mean(), "rival_liked_found": second.mean()}
                    | {"p_value": paired_p_value(first, second), "seed_list": seed_list(seeds)}
                )
        corrected = holm([row["p_value"] for row in rows])
        return [row | {"p_value": p} for row, p in zip(rows, corrected, strict=True)]


def _by_user(found: pl.DataFrame, seeds: list[int]) -> NDArray[Any]:
    means = (
        found.filter(pl.col("seed").is_in(seeds)).group_by("user_id").agg(pl.mean("liked_found"))
    )
    return means.sort("user_id")["liked_found"].to_numpy()


def _is_rival(name: str, rival: str) -> bool:
    ours, theirs, order = methods.known(name), methods.known(rival), list(Strategy)
    is_simpler = order.index(theirs.strategy) < min(
        order.index(ours.strategy), order.index(Strategy.MANAGED)
    )
    return is_simpler and (theirs.model == ours.model or theirs.strategy is Strategy.RANDOM)
