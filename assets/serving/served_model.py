"""A model in memory with its users' latest rows and the items on offer. Threads may share it."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl
import torch
from torch import Tensor

from winnowrec.assets.training.loaded import Loaded
from winnowrec.data_lake.errors import InputError, NotFoundError
from winnowrec.data_lake.prepare.id_index import IdIndex
from winnowrec.data_lake.storage.store import Artifact
from winnowrec.models.device import computing
from winnowrec.models.evaluation import Scorer
from winnowrec.models.histories import Histories
from winnowrec.models.ranking.list_builder import ListBuilder
from winnowrec.models.ranking.top_items import top_k
from winnowrec.models.recommenders import registry
from winnowrec.models.recommenders.base import BasketRecommender
from winnowrec.models.sparse import SparseMatrix

_MOST_REASONS = 3


@dataclass(frozen=True)
class ListRequest:
    k: int = 10
    categories: Collection[str] = ()
    """An item needs any one of these, in any letter case."""
    exclude: Collection[str] = ()
    include: Collection[str] | None = None
    """If given, only these are ranked."""


@dataclass(frozen=True)
class Listed:
    item_id: str
    title: str | None
    score: float
    because: list[str]
    """The history's items that count most towards it."""


class ServedModel:
    @computing()
    def __init__(
        self, loaded: Loaded, rows: pl.DataFrame, log: Artifact, items: Artifact, repeats: bool
    ) -> None:
        """`log` has the events of `rows`. With `repeats`, a list may hold what the user has liked.

        A dislike never comes back.
        """
        self.record, self._inputs, self._repeats = loaded.record, loaded.inputs, repeats
        self._builder, self._on_offer = ListBuilder(loaded.model).warmed(), loaded.on_offer(items)
        self._ranks_baskets = isinstance(loaded.model, BasketRecommender)
        self._users, self._items = IdIndex.of(rows["user_id"]), self._inputs.items
        self._histories, self._trained_rows = self._inputs.histories_of(rows, self._users, log)
        self._ready: SparseMatrix | None = None
        listed, ids = items.read("items", "item_id", "title", "categories"), self._items.ids
        self._described = ids.to_frame().join(listed, "item_id", "left", maintain_order="left")

    def remember(self, lists: pl.DataFrame) -> None:
        """With `all_lists`' own result, most requests for a user need no scoring."""
        self._ready = self._inputs.by_user(lists, lists["score"], self._users)

    @computing()
    def all_lists(self, k: int) -> pl.DataFrame:
        """user_id, rank, item_id and score."""
        score = self._builder.scorer(self._histories, self._trained_rows)
        users = torch.arange(len(self._users), device=self._inputs.device)
        k, touched = min(k, len(self._on_offer)), self._touched(self._histories)
        items, scores = top_k(score, users, k, touched, self._on_offer)
        return self._inputs.table_of_lists(self._users, items, scores)

    def knows(self, user_id: str) -> bool:
        return user_id in self._users.by_id

    def is_personal(self, user_id: str) -> bool:
        """Whether the model has anything to go on for this user."""
        if (row := self._users.by_id.get(user_id)) is None:
            return False
        likes = self._histories.likes.lengths
        return bool(likes[row] if self._ranks_baskets else self._trained_rows[row] >= 0)

    @computing()
    @torch.no_grad()
    def for_user(self, user_id: str, request: ListRequest) -> list[Listed]:
        """Popular items, unless `is_personal`."""
        rows = self._tensor([self._users.by_id.get(user_id, 0)])
        history = self._histories.take(rows) if self.knows(user_id) else self._basket([])
        if not self.is_personal(user_id):
            popularity = self._builder.popularity.repeat(1, 1)
            return self._list(lambda rows: popularity, history, request, explains=False)
        if self._ready:
            ready = self._ready.take(rows)
            places = self._allowed(request)[ready.columns].nonzero()[: request.k, 0]
            if len(places) == request.k:
                likes = history.likes.columns
                return self._explained(ready.columns[places], ready.values[places], likes)
        return self._list(self._builder.scorer(history, self._trained_rows[rows]), history, request)

    @computing()
    @torch.no_grad()
    def for_basket(self, item_ids: Sequence[str], request: ListRequest) -> list[Listed]:
        """`item_ids` are oldest first."""
        history = self._basket(item_ids)
        score = self._builder.scorer(history, self._tensor([-1]))
        return self._list(score, history, self._without(item_ids, request))

    @computing()
    @torch.no_grad()
    def similar(self, item_id: str, request: ListRequest) -> list[Listed]:
        history, request = self._basket([item_id]), self._without([item_id], request)
        likeness = self._builder.likeness(self._items.by_id[item_id])
        return self._list(lambda rows: likeness, history, request, explains=False)

    def has_item(self, item_id: str) -> bool:
        return item_id in self._items.by_id

    def has_category(self, name: str) -> bool:
        return name.strip().lower() in self._categories

    def _basket(self, item_ids: Sequence[str]) -> Histories:
        if item_ids and not self._ranks_baskets:
            raise InputError(
                f"{self.record.model} ranks only for users that it was trained on. "
                f"Use --model {registry.DEFAULT_MODEL} for a basket."
            )
        for item_id in (item_id for item_id in item_ids if not self.has_item(item_id)):
            raise NotFoundError(
                f"Unknown item {item_id[:60]!r} in {self.record.dataset}. "
                "The table items lists them."
            )
        items = self._indices(dict.fromkeys(item_ids))
        likes = SparseMatrix.from_entries(items * 0, items, (1, len(self._on_offer)))
        return Histories.of_likes(likes, len(self._inputs.users))

    @staticmethod
    def _without(item_ids: Sequence[str], request: ListRequest) -> ListRequest:
        return replace(request, exclude=[*request.exclude, *item_ids])

    def _list(
        self, score: Scorer, history: Histories, request: ListRequest, *, explains: bool = True
    ) -> list[Listed]:
        k, allowed = min(request.k, len(self._on_offer)), self._allowed(request)
        [items], [scores] = top_k(score, self._tensor([0]), k, self._touched(history), allowed)
        likes = history.likes.columns[: None if explains else 0]
        return self._explained(items[items >= 0], scores[items >= 0], likes)

    def _explained(self, items: Tensor, scores: Tensor, likes: Tensor) -> list[Listed]:
        likes, effects = self._builder.effects(likes, items)
        strongest, places = effects.topk(min(_MOST_REASONS, len(likes)))
        reasons = likes[places].masked_fill(strongest <= 0, -1).tolist()
        names = self._names
        return [
            Listed(*names[int(item)], value, [names[like][0] for like in because if like >= 0])
            for item, value, because in zip(items.tolist(), scores.tolist(), reasons, strict=True)
        ]

    def _touched(self, histories: Histories) -> SparseMatrix:
        signs = histories.signs
        return signs.keep(signs.values == 0) if self._repeats else signs

    def _allowed(self, request: ListRequest) -> Tensor:
        allowed = torch.zeros_like(self._on_offer) if request.categories else self._on_offer.clone()
        for category in request.categories:
            if (members := self._categories.get(category.strip().lower())) is None:
                raise InputError(f"No item has the category {category[:60]!r}.")
            allowed[members] = self._on_offer[members]
        allowed[self._indices(filter(self.has_item, request.exclude))] = False
        if request.include is not None:
            included = torch.zeros_like(allowed)
            included[self._indices(filter(self.has_item, request.include))] = True
            allowed &= included
        return allowed

    def _indices(self, item_ids: Iterable[str]) -> Tensor:
        return self._tensor([self._items.by_id[item_id] for item_id in item_ids])

    def _tensor(self, places: Sequence[int]) -> Tensor:
        return torch.tensor(places, dtype=torch.long, device=self._inputs.device)

    @cached_property
    def _names(self) -> list[tuple[str, str | None]]:
        return self._described.select("item_id", "title").rows()

    @cached_property
    def _categories(self) -> dict[str, Tensor]:
        members = self._described.with_row_index().explode("categories").drop_nulls("categories")
        groups = members.group_by(pl.col("categories").str.to_lowercase()).agg("index")
        return {name: self._tensor(places) for name, places in groups.rows()}
