"""The second stage: learned corrections of the first stage's scores.

Users are divided into folds, each with a correction of its own, and their mean serves. A user's
validation rows are scored by another fold's alone, which did not learn from them.
"""

import json
import logging
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from winnowrec.models.device import side_by_side
from winnowrec.models.events import Floats, Integers, Marks

from .candidates import FIRST_SCORE, Candidates
from .cases import FOLDS, Cases, folds_of
from .corrections import Correction

_LEAST_HITS = 30
_FINALISTS, _CLEARANCE = 64, 0.01
_BLOCK_CANDIDATES = 8192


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
            self.names, self.corrections = names, side_by_side(fitted, range(FOLDS))
        else:
            logging.getLogger("winnowrec").info("Too few targets for a ranker: blend is winnow.")

    def scores(self, candidates: Candidates, validated_users: Integers | None = None) -> Floats:
        """Users × candidates."""
        table, first = candidates.table(self.names), candidates.columns[FIRST_SCORE]
        is_liked = candidates.is_liked.numpy(force=True)
        shares = np.full((len(table), FOLDS), 1 / FOLDS)
        if validated_users is not None:
            shares = np.eye(FOLDS)[(folds_of(validated_users) + 1) % FOLDS]
        size = max(1, _BLOCK_CANDIDATES // table.shape[1])

        def of_block(start: int) -> Floats:
            rows = slice(start, start + size)
            return self._corrected(table[rows], first[rows], is_liked[rows], shares[rows])

        return np.concatenate(side_by_side(of_block, range(0, len(table), size)))

    def _corrected(self, table: Floats, first: Floats, is_liked: Marks, shares: Floats) -> Floats:
        """The trees are most of the work, so they see only the best by the weighted sum.

        New and liked items have their own finalists, since each make a kind of list.
        """
        scores, table = first.astype(float), np.ascontiguousarray(table)

        def add(part: Callable[[Correction, Floats], Floats], chosen: Marks) -> None:
            for correction, share in zip(self.corrections, shares.T, strict=True):
                if (cells := chosen & (share > 0)[:, None]).any():
                    scores[cells] += share.max() * part(correction, table[cells])

        add(Correction.summed, np.ones_like(is_liked))
        kinds, is_finalist = (is_liked, ~is_liked), np.zeros_like(is_liked)
        for kind in kinds:
            best = np.where(kind, -scores, np.inf).argsort(1, stable=True)[:, :_FINALISTS]
            is_finalist[np.arange(len(best))[:, None], best] |= np.take_along_axis(kind, best, 1)
        add(Correction.grown, is_finalist)
        for kind in kinds:
            lowest = scores.min(1, where=kind & is_finalist, initial=np.inf)
            others = kind & ~is_finalist
            excess = scores.max(1, where=others, initial=-np.inf) - lowest + _CLEARANCE
            scores -= others * excess.clip(min=0)[:, None]
        return scores

    def get_extra_state(self) -> Tensor:
        state = {"names": self.names, "corrections": [c.as_json() for c in self.corrections]}
        return torch.tensor(np.frombuffer(json.dumps(state).encode(), np.uint8))

    def set_extra_state(self, state: Tensor) -> None:
        saved = json.loads(state.numpy(force=True).tobytes())
        self.names = saved["names"]
        self.corrections = list(map(Correction.from_json, saved["corrections"]))
