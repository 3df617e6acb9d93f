"""Lists from a trained model for any histories, whether or not it was trained on their users."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from winnowrec.models.errors import ModelError
from winnowrec.models.evaluation import Scorer
from winnowrec.models.histories import Histories
from winnowrec.models.recommenders.base import (
    BasketRecommender,
    BasketScorer,
    HistoryReader,
    Recommender,
    scorer_of_histories,
    scorer_of_rows,
)
from winnowrec.models.recommenders.baselines.simple.biases import BiasesConfig, RatingBiases
from winnowrec.models.sparse import SparseMatrix

from .top_items import DotProducts

_WEIGHED_LIKES = 50
_BLOCK_USERS, _BLOCK_ITEMS = 64, 4096
_LEARNED_SHARE = 1 / 3
_PROBED_USERS = 256


@dataclass(frozen=True)
class ListBuilder:
    model: Recommender[Any]
    other_content: Callable[[], Tensor | None] = lambda: None
    """Gives a unit row for each item, for `likeness` where the model reads no content."""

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
            return scorer_of_histories(score, histories)
        if not isinstance(self.model, BasketRecommender):
            return lambda rows: torch.where(
                (trained_rows[rows] < 0).unsqueeze(1), self._impersonal, score(trained_rows[rows])
            )
        return scorer_of_rows(score, histories.likes)

    @cached_property
    def popularity(self) -> Tensor:
        return self.model.data.likes.column_counts.float()

    def likeness(self, items: Tensor) -> Scorer:
        """Of places in `items`: how well each item would stand in for that one.

        Learned vectors are near for what is bought together too, so content weighs more.
        """
        vectors = self._likeness_vectors
        cosines: DotProducts[Tensor] = DotProducts(
            lambda rows: vectors[items[rows]], vectors, vectors.new_zeros(len(vectors))
        )
        if self._learned_vectors is not None:
            return cosines

        def mixed(rows: Tensor) -> Tensor:
            """Scores for a basket of one, scaled to a cosine's range, are the learned part."""
            scores = self._quick(SparseMatrix.picking(items[rows], len(vectors)))
            largest = scores.nan_to_num(0, 0, 0).abs().amax(1, keepdim=True).clamp(min=1e-12)
            return cosines(rows) + scores * (self._learned_share / largest)

        return mixed

    @cached_property
    @torch.no_grad()
    def completion(self) -> BasketScorer:
        return self.require_baskets().completion_scorer()

    def causes(self, likes: Tensor, items: Tensor, count: int) -> list[list[int]]:
        """For each item, those of the latest likes that alone would raise its score most."""
        likes = likes[-_WEIGHED_LIKES:]
        if not len(likes) or not isinstance(self.model, BasketRecommender):
            return [[] for _ in range(len(items))]
        if isinstance(score := self._quick, DotProducts):
            lifts = score.items[items] @ self._pulls[likes].T
        else:
            scores = score(self._each_and_none(likes))[:, items]
            lifts = (scores[:-1] - scores[-1]).T
        lifts, places = lifts.masked_fill(items.unsqueeze(1) == likes, 0).topk(
            min(count, len(likes))
        )
        found = likes[places].masked_fill_(~(lifts > 0), -1).tolist()
        return [[like for like in row if like >= 0] for row in found]

    @torch.no_grad()
    def main_causes(
        self, likes: SparseMatrix, users: Tensor, items: Tensor, eligible: Tensor
    ) -> Tensor:
        """The first of `causes` for each user and item, or -1. A user's entries are together.

        There are none unless scores are dot products, since any others would take too long.
        """
        found = torch.full_like(items, -1)
        if not isinstance(self.model, BasketRecommender) or not isinstance(
            self._quick, DotProducts
        ):
            return found
        owners, lengths = users.unique_consecutive(return_counts=True)
        lists = SparseMatrix(pad(lengths.cumsum(0), (1, 0)), items, items.float(), likes.width)
        likes = likes.take(owners).last(_WEIGHED_LIKES)
        likes = likes.keep(eligible[likes.columns])
        for rows in torch.arange(len(owners), device=items.device).split(_BLOCK_USERS):
            if len((liked := likes.take(rows)).columns):
                listed = lists.take(rows)
                asked, given = listed.padded()[0], liked.padded()[0]
                lifts = self._quick.items[asked] @ self._pulls[given].mT
                is_void = (given < 0).unsqueeze(1) | (asked.unsqueeze(2) == given.unsqueeze(1))
                lifts, places = lifts.masked_fill_(is_void, 0).max(2)
                best = given.gather(1, places).masked_fill_(lifts <= 0, -1)[asked >= 0]
                found[lists.offsets[rows[0]] :][: len(best)] = best
        return found

    @cached_property
    @torch.no_grad()
    def _pulls(self) -> Tensor:
        """What liking only each item adds to a query."""
        score, data = self._quick, self.model.data
        assert isinstance(score, DotProducts)
        blocks = torch.arange(data.items, device=data.device).split(_BLOCK_ITEMS)
        queries = (score.queries(self._each_and_none(items)) for items in blocks)
        return torch.cat([block[:-1] - block[-1] for block in queries])

    def _each_and_none(self, items: Tensor) -> SparseMatrix:
        rows = torch.arange(len(items), device=items.device)
        return SparseMatrix.from_entries(rows, items, (len(items) + 1, self.model.data.items))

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
        return model.basket_scorer() if isinstance(model, BasketRecommender) else model.scorer()

    @cached_property
    @torch.no_grad()
    def _quick(self) -> BasketScorer:
        return self.require_baskets().likeness_scorer()

    @cached_property
    def _content(self) -> list[Tensor]:
        """Reviews say how an item was liked more than what it is, so they come last."""
        modalities = self.model.data.modalities
        if not modalities and (vectors := self.other_content()) is not None:
            return [vectors.to(self.model.data.device)]
        names = [name for name in modalities if name != "review"] or list(modalities)
        return [modalities[name].vectors for name in names]

    @property
    def _learned_share(self) -> float:
        return _LEARNED_SHARE if self._content else 1

    @cached_property
    @torch.no_grad()
    def _likeness_vectors(self) -> Tensor:
        """Their dot product is the weighted sum of each modality's cosine and the learned one."""
        data, share = self.model.data, self._learned_share
        parts = [part * ((1 - share) / len(self._content)) ** 0.5 for part in self._content]
        if self._learned_vectors is not None:
            parts.append(normalize(self._learned_vectors) * share**0.5)
        return torch.cat([torch.empty(data.items, 0, device=data.device), *parts], dim=1)

    @cached_property
    @torch.no_grad()
    def _learned_vectors(self) -> Tensor | None:
        """Where a model has none and takes no baskets, items are alike that users score alike."""
        data, takes_baskets = self.model.data, isinstance(self.model, BasketRecommender)
        score = self._quick if takes_baskets else self._scorer
        if isinstance(score, DotProducts):
            return score.items
        if takes_baskets:
            return None
        users = torch.linspace(0, data.users - 1, _PROBED_USERS, device=data.device).long()
        scores = self.model.scorer()(users).float().nan_to_num(0, 0, 0)
        return (scores - scores.mean(0)).T
