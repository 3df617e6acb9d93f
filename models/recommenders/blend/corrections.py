"""One fold's correction of the first scores: a weighted sum of the signals, and then trees."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from winnowrec.models.errors import DeviceError
from winnowrec.models.events import Floats

from .cases import Cases

if TYPE_CHECKING:
    from lightgbm import Booster

_PRIOR_STRENGTH, _LINEAR_STEPS = 30.0, 25
_LARGEST_SIZE, _BLOCK_ROWS = 1e18, 1 << 16
_PATIENCE, _CHECKED_EVERY = 20, 10
# On macOS, LightGBM and torch each load an OpenMP runtime, and threads of the second crash the
# process. So LightGBM starts none: Python's threads call it side by side.
_ALONE: dict[str, Any] = {"num_threads": 1, "verbose": -1}
_GROWTH = _ALONE | {
    "objective": "none",
    "force_col_wise": True,
    "max_bin": 63,
    "extra_trees": True,
    "feature_fraction": 0.5,
    "min_data_in_leaf": 50,
    "lambda_l2": 10,
}


@dataclass(frozen=True)
class Correction:
    """The sum needs few cases, and the trees find what a sum cannot."""

    scales: Floats
    weights: Floats
    trees: "Booster | None"

    @classmethod
    def fitted(cls, own: Cases, other: Cases, trees: int, growth: Mapping[str, Any]) -> Self:
        """On `own`. The trees grow while they help `other`."""
        sums, counts = np.zeros((2, own.features.shape[1]))
        for block in _blocks(own.features):
            sizes = np.abs(np.nan_to_num(block))
            sums, counts = sums + sizes.sum(0), counts + np.count_nonzero(sizes, 0)
        scales = (sums / (counts + 1)).clip(min=1e-12).astype(np.float32)
        plain = cls(scales, _weights(own, scales), None)
        own, other = (
            replace(c, offsets=c.offsets + plain.summed(c.features)) for c in (own, other)
        )
        return replace(plain, trees=_grown(own, other, trees, _GROWTH | dict(growth)))

    def summed(self, features: Floats) -> Floats:
        tamed = (_tamed(block, self.scales) for block in _blocks(features))
        return np.concatenate([np.einsum("rc,c->r", block, self.weights) for block in tamed])

    def grown(self, features: Floats) -> Floats:
        if not self.trees:
            return np.zeros(len(features))
        return np.asarray(self.trees.predict(features, raw_score=True, **_ALONE))

    def as_json(self) -> dict[str, Any]:
        trees = self.trees and self.trees.model_to_string()
        return {"scales": self.scales.tolist(), "weights": self.weights.tolist(), "trees": trees}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        trees = saved["trees"] and _read(saved["trees"])
        scales, weights = (np.array(saved[name], np.float32) for name in ("scales", "weights"))
        return cls(scales, weights, trees)


def _blocks(features: Floats) -> list[Floats]:
    """Views of some rows each. Copies of all cases at once would be a large shop's peak memory."""
    return np.array_split(features, len(features) // _BLOCK_ROWS + 1)


def _tamed(features: Floats, scales: Floats) -> Floats:
    """Counts have long tails. What is unknown is 0."""
    scaled = features / scales
    scaled[np.isnan(scaled)] = 0
    # arcsinh, which NumPy vectorises only with AVX-512.
    sizes = np.abs(scaled).clip(max=_LARGEST_SIZE)
    sizes += np.sqrt(sizes * sizes + 1)
    return np.asarray(np.copysign(np.log(sizes, out=sizes), scaled, out=sizes))


def _weights(cases: Cases, scales: Floats) -> Floats:
    from scipy.optimize import minimize

    standard = cases.features.copy()
    for block in _blocks(standard):
        block[:] = _tamed(block, scales)
    standard -= standard.mean(0)
    squares = np.sum([np.square(block).sum(0) for block in _blocks(standard)], 0)
    spreads = np.sqrt(squares / len(standard))
    standard /= np.where(spreads > 1e-4, spreads, np.inf)

    def loss(weights: Floats) -> tuple[float, Floats]:
        # einsum uses no threads of its own, beside those of the folds.
        sums = np.einsum("rc,c->r", standard, weights.astype(np.float32))
        slopes = np.einsum("rc,r->c", standard, cases.derivatives(sums)[0].astype(np.float32))
        prior = _PRIOR_STRENGTH * weights
        return cases.loss(sums) + float(prior @ weights), slopes + 2 * prior

    start = np.zeros(len(spreads))
    best = minimize(loss, start, method="L-BFGS-B", jac=True, options={"maxiter": _LINEAR_STEPS})
    return np.asarray(best.x / spreads.clip(min=1e-4), np.float32)


def _grown(own: Cases, other: Cases, most: int, growth: dict[str, Any]) -> "Booster | None":
    if not most:
        return None
    lightgbm = _lightgbm()
    booster = lightgbm.Booster(growth, lightgbm.Dataset(own.features, params=growth))
    if not any(
        booster.train_set.feature_num_bin(column) for column in range(own.features.shape[1])
    ):
        return None
    scores = np.zeros(len(other.features))
    best, grown = (other.loss(scores), 0), 0
    while grown < most and grown - best[1] < _PATIENCE:
        count = min(_CHECKED_EVERY, most - grown)
        if any(booster.update(fobj=lambda sums, _: own.derivatives(sums)) for _ in range(count)):
            break  # nothing is left to split
        scores += booster.predict(other.features, grown, count, raw_score=True, **_ALONE)
        grown += count
        best = min(best, (other.loss(scores), grown))
    return _read(booster.model_to_string(best[1])) if best[1] else None


def _read(text: str) -> "Booster":
    lightgbm = _lightgbm()
    # Reading takes no parameters, and uses as many threads as the call before it did.
    lightgbm.Dataset(np.zeros((1, 1)), params=_ALONE).construct()
    booster: Booster = lightgbm.Booster(model_str=text)
    return booster


def _lightgbm() -> Any:
    """Imported at first use, which takes a second and on macOS can fail."""
    try:
        import lightgbm
    except OSError as error:
        raise DeviceError(
            "LightGBM cannot find its OpenMP library. Install it: on macOS with "
            "`brew install libomp`, on Debian as libgomp1."
        ) from error
    return lightgbm
