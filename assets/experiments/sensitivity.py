"""Each model as one setting, or one group of settings, moves and the others stay."""

from collections.abc import Iterator, Sequence
from typing import Any

from winnowrec.assets.cache.experiment_settings import SensitivitySettings
from winnowrec.assets.cache.settings import scoped
from winnowrec.data_lake.errors import InputError, unknown

from .experiment import Experiment
from .subjects import Subject
from .trials import Trial


class Sensitivity(Experiment[SensitivitySettings]):
    name = "sensitivity"
    default_models = ("jbm_diff",)
    identity = ("model", "seed", "parameter", "setting")

    def trials(self) -> list[Trial]:
        points = {model: list(self._points(model)) for model in self.models}
        varied = {labels["parameter"] for found in points.values() for labels, _ in found}
        for parameter in sorted(self.settings.grid.keys() - varied):
            own = (self.context.values(Subject(model).scopes) for model in self.models)
            known = [name.partition(".")[2] for values in own for name in values]
            raise unknown("setting in grid", parameter, known)
        if not varied:
            raise InputError("These models have no grid of their own. Give one as `grid`.")
        return [
            Trial(model=model, seed=seed, labels=labels, settings=changes)
            for model, found in points.items()
            for seed in self.seeds(model)
            for labels, changes in found
        ]

    def _points(self, model: str) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
        """A parameter such as `consistency,conflict` moves both; each of its values is a list."""
        scopes = Subject(model).scopes
        clean = self.context.values(scopes)
        for parameter, values in (self.settings.grid or Subject(model).grid).items():
            names = [name.strip() for name in parameter.split(",")]
            targets = [next(iter(scoped(scopes, {name: None})), None) for name in names]
            if None in targets:
                continue
            seen = []
            for point in [[clean[str(target)] for target in targets], *_lists(names, values)]:
                changes = self.changes(model, dict(zip(names, point, strict=True)))
                if changes not in seen:
                    seen.append(changes)
                    setting = ",".join(f"{v:g}" if isinstance(v, float) else str(v) for v in point)
                    labels = {"parameter": parameter, "setting": setting, "is_own": not changes}
                    yield labels, changes


def _lists(names: list[str], values: Sequence[Any]) -> list[Sequence[Any]]:
    if len(names) == 1:
        return [[value] for value in values]
    if not all(isinstance(value, list | tuple) and len(value) == len(names) for value in values):
        raise InputError(f"Each value of {','.join(names)} in grid must list {len(names)} values.")
    return list(values)
