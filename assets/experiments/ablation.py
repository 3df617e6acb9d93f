"""Each model without each of its parts, and without each modality."""

from winnowrec.assets.cache.experiment_settings import ExperimentSettings
from winnowrec.assets.cache.settings import ContentSettings

from .experiment import Experiment
from .subjects import Subject
from .trials import Trial

WHOLE = "whole"


class Ablation(Experiment[ExperimentSettings]):
    name = "ablation"
    default_models = ("jbm_diff",)
    identity = ("model", "seed", "variant")

    def trials(self) -> list[Trial]:
        already = self.context.settings("item_content", ContentSettings).without
        trials = []
        for model in self.models:
            dropped = {f"w/o {m}": {"without": [*already, m]} for m in self.modalities(model)}
            variants = {WHOLE: {}, **Subject(model).ablations, **dropped}
            trials += [
                Trial(
                    model=model,
                    seed=seed,
                    labels={"variant": variant},
                    settings=self.changes(model, settings),
                )
                for seed in self.seeds(model)
                for variant, settings in variants.items()
            ]
        return trials
