"""Section 4.5 of the JBM-Diff paper: each model under each kind and share of noise."""

from itertools import product

from winnowrec.assets.cache.experiment_settings import RobustnessSettings
from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.prepare.noise import ADD, REMOVE, Noise

from .experiment import Experiment
from .trials import Trial


class Robustness(Experiment[RobustnessSettings]):
    name = "robustness"
    default_models = ("jbm_diff", "winnow", "lightgcn")
    identity = ("model", "seed", "noise", "ratio")

    def trials(self) -> list[Trial]:
        read = {model: self.modalities(model) for model in self.models}
        ratios = sorted(set(self.settings.ratios) - {0})
        trials = []
        for seed in dict.fromkeys(self.settings.seeds):
            labels = {"noise": "none", "ratio": 0.0}
            trials += [Trial(model=model, seed=seed, labels=labels) for model in self.models]
            for kind, ratio, model in product(self._kinds(read), ratios, self.models):
                noise = Noise(kind, ratio, seed)
                felt = noise if noise.changes_rows or kind in read[model] else None
                labels = {"noise": kind, "ratio": ratio}
                trials.append(Trial(model=model, seed=seed, labels=labels, noise=felt))
        return trials

    def _kinds(self, read: dict[str, list[str]]) -> list[str]:
        known = [*dict.fromkeys(name for names in read.values() for name in names), ADD, REMOVE]
        for kind in set(self.settings.noises) - set(known):
            raise InputError(
                f"None of these models reads {kind} features in {self.context.name}. "
                f"Choose noises from: {', '.join(known)}."
            )
        return list(dict.fromkeys(self.settings.noises or known))
