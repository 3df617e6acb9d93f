"""Lists from a trained model for any histories, whether or not it was trained on their users."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

from winnowrec.models.errors import ModelError
from winnowrec.models.evaluation import Scorer
from winnowrec.models.histories import Histories
from winnowrec.models.recommenders.base import (
    BasketRecommender,
    BasketScorer,
    HistoryReader,
    Recommender,
    scorer_of_rows,
)
from winnowrec.models.recommenders.baselines.simple.biases import BiasesConfig, RatingBiases
from winnowrec.models.sparse import SparseMatrix

from .top_items import DotProducts

_WEIGHED_LIKES = 50


@dataclass(frozen=True)
class ListBuilder:
    model: Recommender[Any]

    def warmed(self) -> "ListBuilder":
        """With what all lists share computed."""
        _ = self._scorer
        return self

    def require_baskets(self) -> BasketRecommender[Any]:
        if not isinstance(self.model, BasketRecommender):
            raise ModelError("This model ranks only for the users that it was trained on.")
        return self.model

    def scorer(self, histories: Histories, trained_rows: Tensor) -> Scorer:
        """Of rows of `histories`. `trained_rows` has each one's user in the model's data, or -1."""
        score = self._scorer
        if isinstance(self.model, HistoryReader):
            return lambda rows: score(histories.take(rows))
        if not isinstance(self.model, BasketRecommender):
            return lambda rows: torch.where(
                (trained_rows[rows] < 0).unsqueeze(1), self._impersonal, score(trained_rows[rows])
            )
        return scorer_of_rows(score, histories.likes)

    @cached_property
    def popularity(self) -> Tensor:
        return self.model.data.likes.column_counts.float()

    def likeness(self, item: int) -> Tensor:
        """1 × items: cosines of the model's item vectors, or its scores for a basket of one."""
        if self._unit_items is not None:
            return (self._unit_items @ self._unit_items[item]).unsqueeze(0)
        basket = torch.tensor([item], device=self.model.data.device)
        return self._baskets(SparseMatrix.picking(basket, self.model.data.items))

    def effects(self, likes: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        """The latest of `likes`, and items × those: what each score would lose without each."""
        weighed = likes[-_WEIGHED_LIKES:]
        if not len(weighed) or not isinstance(self.model, BasketRecommender):
            return likes[:0], torch.zeros(len(items), 0, device=items.device)
        # A basket without each weighed like, and then the whole.
        kept = torch.ones(len(weighed) + 1, len(likes), dtype=torch.bool, device=likes.device)
        kept.diagonal(len(likes) - len(weighed)).fill_(False)
        rows, places = kept.nonzero().T
        baskets = SparseMatrix.from_entries(rows, likes[places], (len(kept), self.model.data.items))
        score = self._baskets
        if isinstance(score, DotProducts):
            scores = replace(score, items=score.items[items], bias=score.bias[items])(baskets)
        else:
            scores = score(baskets)[:, items]
        return weighed, (scores[-1] - scores[:-1]).T

    @cached_property
    def _impersonal(self) -> Tensor:
        """For a user whom the model cannot score. A rating model's scores must stay ratings."""
        if self.model.predicts_ratings and self.model.data.is_rated:
            biases = RatingBiases(BiasesConfig(), self.model.data)
            return biases.mean + biases.items
        return self.popularity

    @cached_property
    @torch.no_grad()
    def _scorer(self) -> Any:
        model = self.model
        if isinstance(model, HistoryReader):
            return model.history_scorer()
        return self._baskets if isinstance(model, BasketRecommender) else model.scorer()

    @cached_property
    @torch.no_grad()
    def _baskets(self) -> BasketScorer:
        return self.require_baskets().basket_scorer()

    @cached_property
    def _unit_items(self) -> Tensor | None:
        return normalize(self._scorer.items) if isinstance(self._scorer, DotProducts) else None
