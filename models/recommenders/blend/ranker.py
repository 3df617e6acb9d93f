"""The second stage: boosted trees that correct the first stage's scores.

Users are divided into folds, and each fold has trees of its own. Their mean serves. A user's
validation rows are scored by the other fold's trees alone, which never saw them.
"""

import zlib
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from winnowrec.models.errors import DeviceError
from winnowrec.models.events import Floats, Integers, Marks

from .candidates import FIRST_SCORE, Candidates

if TYPE_CHECKING:
    from lightgbm import Booster

_FOLDS = 2
_SAMPLED_MISSES, _MORE_MISSES_A_HIT = 30, 4
_LEAST_HITS = 50
_PATIENCE, _CHECKED_EVERY = 30, 10
_PREDICTED_ROWS = 4096
_SEPARATOR = "\0"
# On macOS, LightGBM and torch each load an OpenMP runtime, and threads of the second crash the
# process. So LightGBM starts none: Python's threads call it side by side.
_PARAMETERS = {
    "num_threads": 1,
    "verbose": -1,
    "force_col_wise": True,
    "max_bin": 63,
    "extra_trees": True,
    "feature_fraction": 0.5,
    "min_data_in_leaf": 50,
    "lambda_l2": 10,
}

_In = TypeVar("_In")
_Out = TypeVar("_Out")


@dataclass(frozen=True)
class Cases:
    """Shortlists that hold a target, one after another: their hits, and some of their misses."""

    features: Floats
    is_hit: Marks
    offsets: Floats
    """The first score, less the log of the chance of being in the sample."""
    sizes: Integers
    weights: Floats
    """For each list: what one of its hits counts."""

    @classmethod
    def by_fold(
        cls,
        candidates: Candidates,
        names: Sequence[str],
        users: Integers,
        hits: Marks,
        targets: Integers,
        random: np.random.Generator,
    ) -> list["Cases"]:
        """`targets` counts each user's, on the shortlist or not."""
        is_open = candidates.is_open.numpy(force=True)
        hits, table = hits & is_open, candidates.table(names)
        wanted = _SAMPLED_MISSES + _MORE_MISSES_A_HIT * hits.sum(1, keepdims=True)
        chances = np.where(hits, 1, np.minimum(wanted / hits.shape[1], 1))
        sampled = is_open & (random.random(hits.shape) < chances)
        offsets = candidates.columns[FIRST_SCORE] - np.log(chances)

        def of(rows: Marks) -> Cases:
            kept = sampled & rows[:, None]
            # Between counting each user once and each target once.
            weights = targets[rows] ** -0.5
            return cls(table[kept], hits[kept], offsets[kept], kept.sum(1)[rows], weights)

        return [of(hits.any(1) & (users % _FOLDS == fold)) for fold in range(_FOLDS)]

    @classmethod
    def joined(cls, parts: Sequence["Cases"]) -> "Cases":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


class _ListLoss:
    """Minus the log of each hit's softmax chance within its list."""

    def __init__(self, cases: Cases) -> None:
        self._cases, self._starts = cases, cases.sizes.cumsum() - cases.sizes
        hits = np.add.reduceat(cases.is_hit.astype(float), self._starts)
        weights = cases.weights / np.average(cases.weights, weights=hits)
        self._of_hits = weights.repeat(cases.sizes) * cases.is_hit
        self._of_lists = (weights * hits).repeat(cases.sizes)

    def derivatives(self, scores: Floats, _: object) -> tuple[Floats, Floats]:
        chances = self._chances(scores)
        expected = self._of_lists * chances
        return expected - self._of_hits, expected * (1 - chances)

    def value(self, scores: Floats) -> float:
        return -float((self._of_hits * np.log(self._chances(scores))).sum())

    def _chances(self, scores: Floats) -> Floats:
        odds = np.exp(scores + self._cases.offsets)
        return np.asarray(odds / np.add.reduceat(odds, self._starts).repeat(self._cases.sizes))


class Ranker(nn.Module):
    """Its state is the trees as LightGBM's own text, in a tensor of bytes."""

    def __init__(self) -> None:
        super().__init__()
        self._texts: list[str] = []
        self._boosters: list[Booster] = []

    @property
    def is_fitted(self) -> bool:
        return bool(self._boosters)

    def fit(
        self, folds: Sequence[Cases], names: Sequence[str], trees: int, **parameters: Any
    ) -> None:
        """Each fold's trees grow while they help the next fold. Too few cases leave it unfitted."""
        if not folds or min(fold.is_hit.sum() for fold in folds) < _LEAST_HITS:
            return self._adopt([])
        lightgbm, parameters = _lightgbm(), _PARAMETERS | parameters | {"objective": "none"}

        def grown(fold: int) -> str:
            own, other = folds[fold], folds[(fold + 1) % _FOLDS]
            rows = lightgbm.Dataset(own.features, feature_name=list(names), params=parameters)
            booster, loss, check = (
                lightgbm.Booster(parameters, rows),
                _ListLoss(own),
                _ListLoss(other),
            )
            scores = np.zeros(len(other.features))
            best = (check.value(scores), 0)
            for done in range(0, trees, _CHECKED_EVERY):
                count = min(_CHECKED_EVERY, trees - done)
                for _ in range(count):
                    booster.update(fobj=loss.derivatives)
                scores += booster.predict(other.features, done, count, True, num_threads=1)
                best = min(best, (check.value(scores), done + count))
                if done + count - best[1] >= _PATIENCE:
                    break
            return str(booster.model_to_string(max(best[1], 1)))

        return self._adopt(_side_by_side(grown, range(_FOLDS)))

    def scores(self, candidates: Candidates, validated_users: Integers | None = None) -> Floats:
        """Users × candidates. `validated_users` each get the trees that did not learn from them."""
        table = candidates.table(self._boosters[0].feature_name())
        shares = np.full((_FOLDS, len(table)), 1 / _FOLDS)
        if validated_users is not None:
            shares = np.eye(_FOLDS)[:, (validated_users + 1) % _FOLDS]

        def of_block(start: int) -> Floats:
            block, weights = (
                np.ascontiguousarray(table[start : start + size]),
                shares[:, start : start + size],
            )
            found = np.zeros(block.shape[:2])
            for booster, share in zip(self._boosters, weights, strict=True):
                if (rows := share > 0).any():
                    flat = booster.predict(
                        np.concatenate(block[rows]), raw_score=True, num_threads=1
                    )
                    found[rows] += share[rows, None] * np.reshape(flat, (-1, block.shape[1]))
            return found

        size = max(1, _PREDICTED_ROWS // table.shape[1])
        corrections = np.concatenate(_side_by_side(of_block, range(0, len(table), size)))
        return np.asarray(candidates.columns[FIRST_SCORE] + corrections)

    def get_extra_state(self) -> Tensor:
        packed = zlib.compress(_SEPARATOR.join(self._texts).encode()) if self._texts else b""
        return torch.tensor(np.frombuffer(packed, np.uint8))

    def set_extra_state(self, state: Tensor) -> None:
        packed = state.numpy(force=True).tobytes()
        self._adopt(zlib.decompress(packed).decode().split(_SEPARATOR) if packed else [])

    def _adopt(self, texts: list[str]) -> None:
        self._texts = texts
        self._boosters = [_lightgbm().Booster({"num_threads": 1}, model_str=text) for text in texts]


def _side_by_side(work: Callable[[_In], _Out], tasks: Iterable[_In]) -> list[_Out]:
    tasks = list(tasks)
    if (threads := min(len(tasks), torch.get_num_threads())) == 1:
        return list(map(work, tasks))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, tasks))


def _lightgbm() -> Any:
    """Imported at first use, which takes a second and on macOS can fail."""
    try:
        import lightgbm
    except OSError as error:
        raise DeviceError(
            "LightGBM cannot find its OpenMP library. On macOS, run: brew install libomp"
        ) from error
    return lightgbm
