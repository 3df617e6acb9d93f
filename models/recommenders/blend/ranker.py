"""The second stage: learned corrections of the first stage's scores.

Users are divided into folds, each with a correction of its own, and their mean serves. A user's
validation rows are scored by another fold's alone, which did not learn from them.
"""

import json
import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from winnowrec.models.events import Floats, Integers

from .candidates import FIRST_SCORE, Candidates
from .cases import FOLDS, Cases, folds_of
from .corrections import Correction

_LEAST_HITS = 30
_PREDICTED_ROWS = 4096

_Result = TypeVar("_Result")


class Ranker(nn.Module):
    """Its state is JSON, with the trees as LightGBM's own text, in a tensor of bytes."""

    def __init__(self) -> None:
        super().__init__()
        self.names: Sequence[str] = []
        self.corrections: list[Correction] = []

    @property
    def is_fitted(self) -> bool:
        return bool(self.corrections)

    def fit(self, folds: Sequence[Cases], names: Sequence[str], trees: int, **growth: Any) -> None:
        """Too few cases leave it unfitted."""

        def fitted(fold: int) -> Correction:
            return Correction.fitted(folds[fold], folds[fold - 1], trees, growth)

        if min((fold.is_hit.sum() for fold in folds), default=0) >= _LEAST_HITS:
            self.names, self.corrections = names, _side_by_side(fitted, range(FOLDS))
        else:
            logging.getLogger("winnowrec").info("Too few targets for a ranker: blend is winnow.")

    def scores(self, candidates: Candidates, validated_users: Integers | None = None) -> Floats:
        """Users × candidates."""
        table = candidates.table(self.names)
        users, width, columns = table.shape
        shares = np.full((users, FOLDS), 1 / FOLDS)
        if validated_users is not None:
            shares = np.eye(FOLDS)[(folds_of(validated_users) + 1) % FOLDS]
        size = max(1, _PREDICTED_ROWS // width)

        def of_block(start: int) -> Floats:
            block, weights = table[start : start + size], shares[start : start + size]
            found = np.zeros(block.shape[:2])
            for correction, share in zip(self.corrections, weights.T, strict=True):
                if (rows := share > 0).any():
                    flat = correction(np.ascontiguousarray(block[rows]).reshape(-1, columns))
                    found[rows] += share[rows, None] * flat.reshape(-1, width)
            return found

        corrections = np.concatenate(_side_by_side(of_block, range(0, users, size)))
        return np.asarray(candidates.columns[FIRST_SCORE] + corrections)

    def get_extra_state(self) -> Tensor:
        state = {"names": self.names, "corrections": [c.as_json() for c in self.corrections]}
        return torch.tensor(np.frombuffer(json.dumps(state).encode(), np.uint8))

    def set_extra_state(self, state: Tensor) -> None:
        saved = json.loads(state.numpy(force=True).tobytes())
        self.names = saved["names"]
        self.corrections = list(map(Correction.from_json, saved["corrections"]))


def _side_by_side(work: Callable[[int], _Result], tasks: range) -> list[_Result]:
    if (threads := min(len(tasks), torch.get_num_threads())) == 1:
        return list(map(work, tasks))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, tasks))
