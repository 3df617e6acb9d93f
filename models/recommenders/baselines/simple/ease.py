"""EASE: Steck, "Embarrassingly Shallow Autoencoders for Sparse Data", WWW 2019."""

from collections.abc import Mapping

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from winnowrec.models.data import TrainingData
from winnowrec.models.errors import ModelError
from winnowrec.models.evaluation import Evaluator
from winnowrec.models.recommenders.base import BasketRecommender, BasketScorer
from winnowrec.models.settings import Settings

_FIRST_TRY, _FACTOR, _MOST_TRIES_EACH_WAY = 100.0, 3.0, 4
_GRAM_BLOCK = 256


class EaseConfig(Settings):
    regulariser: PositiveFloat | None = None
    """λ; by default the best on validation, searched in factors of 3 from 100."""
    most_items: PositiveInt = 25_000
    """Refuse more liked items than this: fitting holds four items × items matrices."""


class Ease(BasketRecommender[EaseConfig]):
    config_type = EaseConfig
    uses_seed = False
    grid = {"regulariser": (10, 30, 100, 300, 1000)}
    weights: Tensor
    regulariser: Tensor

    def __init__(self, config: EaseConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.liked = data.likes.column_counts.nonzero().flatten()
        size = len(self.liked)
        if size > config.most_items:
            raise ModelError(
                f"ease would need about {16 * size**2 / 1e9:.0f} GB for {size:,} items. "
                f"Use winnow, or raise most_items from {config.most_items:,}."
            )
        self.register_buffer("weights", torch.empty(size, size))
        self.register_buffer("regulariser", torch.zeros(()))

    def basket_scorer(self) -> BasketScorer:
        return lambda baskets: self.weights.new_zeros(len(baskets), self.data.items).index_copy_(
            1, self.liked, baskets.within(self.liked) @ self.weights
        )

    def fit(self, validation: Evaluator) -> None:
        first = self.config.regulariser or _FIRST_TRY
        self.weights, self.regulariser = self._solve(first), self.regulariser.new_tensor(first)
        if self.config.regulariser:
            return
        best = validation.measure(self.scorer())
        for factor in (_FACTOR, 1 / _FACTOR):
            for _ in range(_MOST_TRIES_EACH_WAY):
                kept, candidate = self.weights, self.regulariser * factor
                self.weights = self._solve(candidate.item())
                score = validation.measure(self.scorer())
                if score <= best:
                    self.weights = kept
                    break
                best, self.regulariser = score, candidate
            if self.regulariser != first:
                return

    def refit(self, validated: Mapping[str, Tensor]) -> None:
        self.weights = self._solve(self.regulariser.copy_(validated["regulariser"]).item())

    def _solve(self, regulariser: float) -> Tensor:
        """B = I - P / diag(P), where P is the inverse of XᵀX + λI."""
        by_item = self.data.likes.within(self.liked).transposed
        gram = torch.empty_like(self.weights)
        for items in torch.arange(len(gram), device=gram.device).split(_GRAM_BLOCK):
            gram[items] = (by_item @ by_item.take(items).dense().T).T
        gram.diagonal().add_(regulariser)
        factor, failed = torch.linalg.cholesky_ex(gram)
        if failed:
            raise ModelError(f"ease cannot be solved with regulariser {regulariser:g}. Raise it.")
        del gram
        inverse = torch.cholesky_inverse(factor).mT.contiguous()
        return inverse.div_(-inverse.diagonal()).fill_diagonal_(0)
