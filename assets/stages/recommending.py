"""One list, for a user or a basket, from a stored run."""

from collections.abc import Sequence

import polars as pl
import torch

from winnowrec.data_lake.errors import InputError
from winnowrec.models.evaluation import Scorer
from winnowrec.models.histories import Histories
from winnowrec.models.ranking import top_k
from winnowrec.models.recommenders import registry
from winnowrec.models.recommenders.base import BasketRecommender

from .loaded import Loaded


class Recommending(Loaded):
    @torch.no_grad()
    def for_user(self, user_id: str, k: int) -> pl.DataFrame:
        history = self.inputs.one_history(self.rows_of(user_id), user_id)
        if isinstance(self.model, BasketRecommender):
            score = self._history_scorer(history)
        elif (row := self.inputs.user_ids.index_of(user_id)) is not None:
            scorer = self.model.scorer()
            score = lambda rows: scorer(rows + row)  # noqa: E731
        else:
            raise InputError(
                f"{self.record.model} had no training rows of user {user_id!r}. "
                f"Use --model {registry.DEFAULT_MODEL}, which needs none."
            )
        return self._list(score, history, k)

    @torch.no_grad()
    def for_basket(self, item_ids: Sequence[str], k: int) -> pl.DataFrame:
        """`item_ids` are oldest first."""
        basket = pl.Series("item_id", item_ids, pl.String).unique(maintain_order=True)
        for item_id in basket.filter(~basket.is_in(self.inputs.item_ids.implode())):
            raise InputError(
                f"Unknown item {item_id!r} in {self.record.dataset}. The table items lists them."
            )
        history = self.inputs.one_history(
            basket.to_frame().with_columns(is_positive=True, rating=None)
        )
        return self._list(self._history_scorer(history), history, k)

    def _history_scorer(self, history: Histories) -> Scorer:
        if not isinstance(self.model, BasketRecommender):
            raise InputError(
                f"{self.record.model} ranks only for users that it was trained on. "
                f"Use --model {registry.DEFAULT_MODEL} for a basket."
            )
        score = self.model.history_scorer()
        return lambda rows: score(history)

    def _list(self, score: Scorer, history: Histories, k: int) -> pl.DataFrame:
        only_row = torch.zeros(1, dtype=torch.long, device=self.inputs.device)
        items, scores = top_k(score, only_row, min(k, self.model.data.items), history.signs)
        titles = self.latest["items"].read("items", "item_id", "title")
        found = self.inputs.item_ids.gather(items[items >= 0].numpy(force=True)).to_frame()
        found = found.join(titles, on="item_id", how="left", maintain_order="left")
        return found.with_columns(score=scores[items >= 0].numpy(force=True)).with_row_index(
            "rank", 1
        )
