"""ALS: Hu, Koren and Volinsky, "Collaborative Filtering for Implicit Feedback Datasets", ICDM 2008.

The library `implicit` solves it, on the CPU.
"""

import math
from typing import Any

import numpy as np
import torch
from implicit.cpu.als import AlternatingLeastSquares
from pydantic import PositiveFloat, PositiveInt
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits
from torch import Tensor

from winnowrec.models.data import TrainingData
from winnowrec.models.events import Events
from winnowrec.models.histories import Histories
from winnowrec.models.recommenders.base import HistoryScorer
from winnowrec.models.settings import Settings

from .choosing import Choosing, Options
from .orders import Orders, half_lives


class ALSConfig(Settings):
    width: PositiveInt | None = None
    """The embedding dimension: 64, or 256 where repeats count and own items must be recalled."""
    sweeps: PositiveInt = 6
    """How often users and items are each solved for."""
    regulariser: PositiveFloat | None = None
    """λ, on the squares of all factors."""
    confidence: PositiveFloat | None = None
    """α: a pair weighs 1 + α × log(1 + its decayed orders)."""
    half_life_days: PositiveFloat | None = None
    """An order that is this old counts half."""


class ALS(Choosing[ALSConfig]):
    config_type = ALSConfig
    uses_seed = True
    factors: Tensor
    """Of the items. A user's are solved for from their history."""

    def __init__(self, config: ALSConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.seed = int(torch.randint(2**31, ()))
        width = config.width or (256 if data.counts_repeats else 64)
        self.register_buffer("factors", torch.zeros(data.items, width))

    def options(self) -> Options:
        days = half_lives(self.data, (60, 15, 365) if self.data.forecasting else [math.inf])
        return {"confidence": (20, 5, 80), "regulariser": (50, 10, 250), "half_life_days": days}

    def solve(self) -> None:
        solver = self._solver()
        with threadpool_limits(1, "blas"):
            solver.fit(self._confidences(self.data.events), show_progress=False)
        self.factors.copy_(torch.from_numpy(solver.item_factors))

    def history_scorer(self) -> HistoryScorer:
        solver = self._solver()
        solver.item_factors = self.factors.numpy(force=True)

        def score(histories: Histories) -> Tensor:
            users = solver.recalculate_user(
                range(len(histories)), self._confidences(histories.events)
            )
            return torch.as_tensor(users, device=self.data.device) @ self.factors.T

        return score

    def _solver(self) -> Any:
        # Its threads and those of BLAS would get in each other's way, and it warns of that.
        with threadpool_limits(1, "blas"):
            return AlternatingLeastSquares(
                self.factors.shape[1],
                self.chosen("regulariser"),
                iterations=self.config.sweeps,
                num_threads=torch.get_num_threads(),
                random_state=self.seed,
            )

    def _confidences(self, events: Events) -> csr_matrix:
        counts = Orders.of(events, self.data.target_strength).faded(self.chosen("half_life_days"))
        weights = 1 + self.chosen("confidence") * np.log1p(counts.data)
        # This constructor narrows the indices to the 32 bits that `implicit` reads.
        return csr_matrix((weights, counts.indices, counts.indptr), counts.shape)
