"""A model in memory with its users' latest rows and the items on offer. Threads may share it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl
import torch
from torch import Tensor

from winnowrec.assets.training.loaded import Loaded
from winnowrec.data_lake.errors import InputError, NotFoundError
from winnowrec.data_lake.prepare.id_index import IdIndex
from winnowrec.data_lake.records.list_kinds import Kind
from winnowrec.data_lake.storage.store import Artifact
from winnowrec.models.device import computing
from winnowrec.models.evaluation import Scorer
from winnowrec.models.histories import Histories
from winnowrec.models.ranking.kinds import best_first, new_and_again, ranked
from winnowrec.models.ranking.list_builder import ListBuilder
from winnowrec.models.recommenders import registry
from winnowrec.models.recommenders.base import BasketRecommender
from winnowrec.models.sparse import SparseMatrix

from .offer import ListRequest, Offer
from .reasons import Like, Reasons, likes_of_basket
from .sales import Sales
from .title_words import word_vectors

_MOST_CAUSES = 3


@dataclass(frozen=True)
class Listed:
    item_id: str
    title: str | None
    score: float
    because: list[str]
    """The history's items that count most towards it."""
    reason: str | None
    """Words to show beside it."""


class ServedModel:
    @computing()
    def __init__(
        self, loaded: Loaded, rows: pl.DataFrame, log: Artifact, items: Artifact, repeats: bool
    ) -> None:
        """`log` has the events of `rows`. With `repeats`, `for_you` may hold what its user has had.

        A dislike never comes back.
        """
        self.record, self._inputs, self._repeats = loaded.record, loaded.inputs, repeats
        self.offer = offer = Offer(loaded, items)
        self._builder = ListBuilder(loaded.model, lambda: word_vectors(offer.described)).warmed()
        self.ranks_baskets = isinstance(loaded.model, BasketRecommender)
        self._rows, self._sales, self._users = rows, Sales(log), IdIndex.of(rows["user_id"])
        self._histories, self._trained_rows = self._inputs.histories_of(rows, self._users, log)
        known = self._sales.marked(rows).filter(self.offer.index.has("item_id"))
        self._had = self._inputs.by_user(known.filter("is_sale"), users=self._users)
        self._not_new = signs = self._histories.signs
        if repeats:  # what was only looked at may still be bought for the first time
            weak = self._inputs.by_user(known.filter("is_weak"), users=self._users)
            self._not_new = signs.keep(~weak.has(signs.rows, signs.columns))
        self._ready: dict[Kind, SparseMatrix] = {}
        self._ready_length = 0

    def remember(self, lists: Artifact) -> None:
        """With the stored `user_lists`, most requests for a user need no scoring."""
        for kind in (kind for kind in Kind if kind.is_for_users and lists.has_table(kind.table)):
            table = lists.read(kind.table)
            self._ready[kind] = self._inputs.by_user(table, table["score"], self._users)
            self._ready_length = max(self._ready_length, len(table.select(pl.col("rank").unique())))

    def warm_up(self) -> None:
        """Build all look-ups before a request has to."""
        self.for_user("", ListRequest())
        for kind in (Kind.TOGETHER, Kind.SIMILAR) if self.ranks_baskets else ():
            self.for_basket(self.offer.ids[:1], ListRequest(kind=kind))

    @computing()
    def user_lists(self, k: int) -> dict[Kind, pl.DataFrame]:
        """user_id, rank, item_id and score. A user is scored once for all kinds."""
        score = self._builder.scorer(self._histories, self._trained_rows)
        lists = self._of_users(score, k, self._not_new, self._had, self.offer.available)
        return {kind: self._table(kind, self._users.ids, found) for kind, found in lists.items()}

    @computing()
    def item_lists(self, kind: Kind, k: int, most_items: int | None = None) -> pl.DataFrame:
        """for_item_id, rank, item_id and score, for every item or for the most liked."""
        self._require_baskets()
        liked = self._builder.popularity.argsort(descending=True, stable=True)
        items = liked[:most_items].sort().values
        baskets = SparseMatrix.picking(items, len(liked))
        found = self._of_baskets(kind, baskets, k, self.offer.available)
        return self._table(kind, self.offer.index.ids.gather(items.numpy(force=True)), found)

    def knows(self, user_id: str) -> bool:
        return user_id in self._users.by_id

    def is_personal(self, user_id: str) -> bool:
        """Whether the model has anything to go on for this user."""
        if (row := self._users.by_id.get(user_id)) is None:
            return False
        likes = self._histories.likes.lengths
        return bool(likes[row] if self.ranks_baskets else self._trained_rows[row] >= 0)

    @computing()
    @torch.no_grad()
    def for_user(self, user_id: str, request: ListRequest) -> list[Listed]:
        """Popular items, unless `is_personal`."""
        kind, k, allowed = request.kind, request.k, self.offer.allowed(request)
        kind.require_for_user()
        rows = self.offer.tensor([self._users.by_id.get(user_id, 0)])
        not_new, had = (
            whole.take(rows) if self.knows(user_id) else self._basket([])
            for whole in (self._not_new, self._had)
        )
        likes = self._reasons.likes_of(user_id)
        if not self.is_personal(user_id):
            lists = self._of_users(
                lambda rows: self._popularity.repeat(1, 1), k, not_new, had, allowed
            )
            return self._explained(kind, lists[kind], rows[:0], likes)
        history = self._histories.take(rows)
        if (found := self._stored(kind, rows, k, allowed)) is None:
            score = self._builder.scorer(history, self._trained_rows[rows])
            found = self._of_users(score, k, not_new, had, allowed)[kind]
        return self._explained(kind, found, history.likes.columns, likes)

    @computing()
    @torch.no_grad()
    def for_basket(self, item_ids: Sequence[str], request: ListRequest) -> list[Listed]:
        """`item_ids` are oldest first."""
        kind = request.kind
        kind.require_for_basket(len(set(item_ids)))
        self._require_baskets()
        basket = self._basket(item_ids)
        found = self._of_baskets(kind, basket, request.k, self.offer.allowed(request))
        causes = basket.columns[: 0 if kind is Kind.SIMILAR else None]
        return self._explained(kind, found, causes, likes_of_basket(item_ids))

    def _of_users(
        self, score: Scorer, k: int, not_new: SparseMatrix, had: SparseMatrix, allowed: Tensor
    ) -> dict[Kind, SparseMatrix]:
        new, again = new_and_again(score, k, not_new, had, allowed)
        for_you = best_first(again + new, k) if self._repeats else new
        return {Kind.FOR_YOU: for_you, Kind.NEW: new, Kind.AGAIN: again}

    @torch.no_grad()
    def _of_baskets(
        self, kind: Kind, baskets: SparseMatrix, k: int, allowed: Tensor
    ) -> SparseMatrix:
        if kind is Kind.SIMILAR:
            score = self._builder.likeness(baskets.columns)
        elif kind is Kind.TOGETHER:
            score = self.offer.families.varied(self._builder.completion, baskets, allowed)
        else:
            histories = Histories.of_likes(baskets, len(self._inputs.users))
            score = self._builder.scorer(histories, self.offer.tensor([-1] * len(baskets)))
        return ranked(score, k, baskets, allowed)

    def _stored(self, kind: Kind, rows: Tensor, k: int, allowed: Tensor) -> SparseMatrix | None:
        """None if the request may reach beyond the end of the stored list."""
        if kind not in self._ready:
            return None
        stored = self._ready[kind].take(rows)
        found = stored.keep(allowed[stored.columns])
        is_whole = len(stored.columns) < self._ready_length
        return found.keep(found.places < k) if is_whole or len(found.columns) >= k else None

    def _require_baskets(self) -> None:
        if not self.ranks_baskets:
            raise InputError(
                f"{self.record.model} ranks only for users that it was trained on. "
                f"Use --model {registry.DEFAULT_MODEL} for a basket."
            )

    def _basket(self, item_ids: Sequence[str]) -> SparseMatrix:
        for item_id in (item_id for item_id in item_ids if not self.offer.has_item(item_id)):
            raise NotFoundError(
                f"Unknown item {item_id[:60]!r} in {self.record.dataset}. "
                "The table items lists them."
            )
        items = self.offer.indices(dict.fromkeys(item_ids))
        return SparseMatrix.from_entries(items * 0, items, (1, len(self.offer.index)))

    def _explained(
        self, kind: Kind, found: SparseMatrix, history: Tensor, likes: Mapping[str, Like]
    ) -> list[Listed]:
        history, effects = self._builder.effects(history, found.columns)
        effects = effects.masked_fill(found.columns.unsqueeze(1) == history, 0)
        strongest, places = effects.topk(min(_MOST_CAUSES, len(history)))
        causes = history[places].masked_fill(strongest <= 0, -1).tolist()
        ids, listed = self.offer.ids, []
        rows = zip(found.columns.tolist(), found.values.tolist(), causes, strict=True)
        for item, score, items in rows:
            item_id, because = ids[item], [ids[cause] for cause in items if cause >= 0]
            reason = self._reasons.of(kind, item_id, because, likes)
            listed.append(Listed(item_id, self.offer.titles[item_id], score, because, reason))
        return listed

    def _table(self, kind: Kind, owners: pl.Series, lists: SparseMatrix) -> pl.DataFrame:
        rows, places, items, scores = (
            part.numpy(force=True)
            for part in (lists.rows, lists.places, lists.columns, lists.values)
        )
        item_ids = self.offer.index.ids.gather(items)
        columns = {"rank": places + 1, "item_id": item_ids, "score": scores}
        return pl.DataFrame({kind.owner: owners.gather(rows), **columns})

    @cached_property
    def _reasons(self) -> Reasons:
        return Reasons(self._sales, self._rows, self.offer.titles)

    @cached_property
    def _popularity(self) -> Tensor:
        """Recent sales, with all likes to part equals; or only those, unless times are real."""
        likes, recent = self._builder.popularity, self._sales.recent()
        if recent.is_empty():
            return likes
        sales = self.offer.index.ids.to_frame().join(
            recent, "item_id", "left", maintain_order="left"
        )
        counts = self._inputs.tensor(sales["sales"].fill_null(0).cast(pl.Float32))
        return counts + likes / (likes.max() + 1)
