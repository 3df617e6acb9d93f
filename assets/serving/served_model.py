"""A model in memory with its users' latest rows and the items on offer. Threads may share it."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl
import torch
from cachetools import LRUCache, cachedmethod
from torch import Tensor

from winnowrec.assets.training.loaded import Loaded
from winnowrec.data_lake.errors import InputError, NotFoundError
from winnowrec.data_lake.live.store import LiveStore, RecentEvent, taken_by
from winnowrec.data_lake.records.list_kinds import Kind
from winnowrec.data_lake.records.rules import Rules
from winnowrec.data_lake.storage.store import Artifact
from winnowrec.models.device import computing
from winnowrec.models.evaluation import Scorer
from winnowrec.models.events import Floats, Integers, Marks
from winnowrec.models.histories import Histories
from winnowrec.models.ranking.list_builder import ListBuilder
from winnowrec.models.ranking.steering import Steering
from winnowrec.models.recommenders import registry
from winnowrec.models.recommenders.base import BasketRecommender
from winnowrec.models.sparse import SparseMatrix

from .offer import ListRequest, Offer
from .ready_lists import ReadyLists
from .reasons import Reasons
from .sales import Sales
from .title_words import word_vectors
from .visitors import IN_BASKET, Customers, Visitor

_MOST_CAUSES = 3
_REMEMBERED_VISITORS, _REMEMBERED_SCORES = 2000, 16_000_000
_OWN_ITEMS_BOOST = 3
_RECENT = pl.Schema(zip(RecentEvent._fields, [str] * 4 + [float] * 2, strict=True))


@dataclass(frozen=True)
class Listed:
    item_id: str
    title: str | None
    score: float
    because: list[str]
    """The history's items that count most towards it."""
    reason: str | None
    """Words to show beside it."""
    price: float | None


@dataclass(frozen=True)
class Asker:
    """Whom a list is for. Any of these may go together."""

    user_id: str | None = None
    session_id: str | None = None
    basket: Sequence[str] = ()
    """Oldest first."""


@dataclass(frozen=True)
class Answered:
    items: list[Listed]
    is_known: bool = True
    """Whether there is any row or event of the user or the session."""
    is_popular: bool = False
    """Whether the model had nothing to go on."""


class ServedModel:
    @computing()
    def __init__(
        self, loaded: Loaded, rows: pl.DataFrame, log: Artifact, items: Artifact, repeats: bool
    ) -> None:
        """`log` has the events of `rows`.

        With `repeats`, `for_you` may hold what its user has had. A dislike never comes back.
        """
        self.record, self.repeats, self._device = loaded.record, repeats, loaded.inputs.device
        self.offer = offer = Offer(loaded.inputs.items, items, self._device)
        self.builder = ListBuilder(loaded.model, lambda: word_vectors(offer.described)).warmed()
        self.ranks_baskets = isinstance(loaded.model, BasketRecommender)
        self.customers, self._rows = Customers(loaded.inputs, rows, Sales(log)), rows
        self.live = LiveStore(loaded.lake, self.record.dataset)
        self._events_taken, self._changes_taken = taken_by(log), taken_by(items)
        self._last_change, self._changing = self._changes_taken, threading.Lock()
        self._ready: ReadyLists | None = None
        most = min(_REMEMBERED_VISITORS, _REMEMBERED_SCORES // len(offer.ids))
        self._scored, self._remembering = LRUCache[object, Floats](most), threading.Lock()

    def steer(self, rules: Sequence[Rules]) -> None:
        """These are the standing rules from now on."""
        with self._changing:
            if list(rules) != list(self.offer.rules):
                self.offer = self.offer.changed(None, rules)

    def follow_stock(self) -> None:
        """Take up the live changes of stock and price that its items do not have yet."""
        with self._changing:
            if (last := self.live.last_change()) != self._last_change:
                changes = self.live.changes(self._changes_taken)
                self.offer, self._last_change = self.offer.changed(changes, self.offer.rules), last

    def remember(self, lists: Artifact) -> None:
        """They were made for the offer as it is now."""
        self._ready = ReadyLists(lists, self.customers.index, self.offer)

    def warm_up(self) -> None:
        """Build all look-ups before a request has to."""
        self.answer(Asker(""), ListRequest())
        someone, item = self.customers.index.ids.head(1).to_list(), self.offer.ids[:1]
        for kind in (Kind.FOR_YOU, Kind.TOGETHER, Kind.SIMILAR) if self.ranks_baskets else ():
            self.answer(Asker(next(iter(someone), None), basket=item), ListRequest(kind=kind))
        self.offer.has_category("")

    def visitor(self, user_id: str | None, session_id: str | None = None) -> Visitor:
        """In a log without users, a session stands for one."""
        by_id, taken = self.customers.index.by_id, self._events_taken
        session_id = session_id or user_id
        session_row = by_id.get(session_id or "")
        news = self.live.recent_events(
            user_id, taken, session_id, taken * (session_row is not None)
        )
        news = [event for event in news if self.offer.has_item(event.item_id)]
        return Visitor(self.customers, by_id.get(user_id or "", session_row), news)

    def events_of(self, user_id: str) -> pl.DataFrame:
        """A user's events, the newest first, with the live ones that no run has taken in."""
        stored = self.customers.sales.log.scan("events").filter(user_id=user_id).collect()
        news = self.live.recent_events(user_id, self._events_taken, None, 0)
        live = pl.DataFrame(news, _RECENT, orient="row").with_columns(
            pl.col("timestamp").str.to_datetime(time_unit="us"),
            is_positive=pl.Series(
                [self.customers.is_like(event) for event in news], dtype=pl.Boolean
            ),
        )
        both = pl.concat([stored.cast({pl.Enum: pl.String}), live], how="diagonal_relaxed")
        return both.select(live.columns).reverse()

    def for_user(self, user_id: str, request: ListRequest) -> list[Listed]:
        return self.answer(Asker(user_id), request).items

    def for_basket(self, item_ids: Sequence[str], request: ListRequest) -> list[Listed]:
        return self.answer(Asker(basket=item_ids), request).items

    def knows(self, user_id: str) -> bool:
        return user_id in self.customers.index.by_id or bool(self.visitor(user_id).news)

    def is_personal(self, user_id: str) -> bool:
        """Whether the model has anything to go on for this user."""
        return self._is_personal(self.visitor(user_id))

    @computing()
    @torch.no_grad()
    def answer(self, asker: Asker, request: ListRequest) -> Answered:
        kind, offer, basket = request.kind, self.offer, self._basket(asker.basket)
        steering = offer.steering(request)
        if asker.user_id is None and asker.session_id is None:
            kind.require_for_basket(len(basket))
            return Answered(self._for_basket(request, steering, basket, None))
        visitor = self.visitor(asker.user_id, asker.session_id)
        is_known = visitor.row is not None or bool(visitor.news)
        if not len(basket):
            kind.require_for_user()
        elif not kind.is_for_users:
            kind.require_for_basket(len(basket))
            return Answered(self._for_basket(request, steering, basket, visitor), is_known)
        else:
            in_basket = [IN_BASKET._replace(item_id=offer.ids[item]) for item in basket]
            visitor = replace(visitor, news=[*visitor.news, *in_basket])
            steering = replace(steering, allowed=steering.allowed & ~offer.marks(basket))
        is_personal = self._is_personal(visitor)
        items, scores = self._for_visitor(visitor, is_personal, request, steering)
        likes = {
            offer.ids[item]: stance.is_sale
            for item, stance in visitor.stances.items()
            if stance.is_sale or stance.is_weak
        }
        causes = visitor.items("is_positive")[: None if is_personal else 0]
        listed = self._explained(kind, asker.user_id, items, scores, causes, likes)
        return Answered(listed, is_known, not is_personal and kind is not Kind.AGAIN)

    def open_items(self, kind: Kind, not_new: Integers, had: Integers) -> Marks:
        """Marks what a user's list of this kind may hold."""
        if kind is Kind.AGAIN:
            return self.offer.marks(had)
        is_open = ~self.offer.marks(not_new)
        is_open[had] = kind is Kind.FOR_YOU and self.repeats
        return is_open

    def beside(self, kind: Kind, basket: Integers) -> Marks:
        """Marks what a basket's list of this kind may hold."""
        is_open = ~self.offer.marks(basket)
        return is_open & ~self.offer.families.akin(basket) if kind is Kind.TOGETHER else is_open

    def basket_scorer(self, kind: Kind, baskets: SparseMatrix, steering: Steering) -> Scorer:
        if not self.ranks_baskets:
            raise InputError(
                f"{self.record.model} ranks only for users that it was trained on. "
                f"Use --model {registry.DEFAULT_MODEL} for a basket."
            )
        if kind is Kind.SIMILAR:
            return self.builder.likeness(baskets.columns)
        if kind is Kind.TOGETHER:
            allowed = self.tensor(steering.allowed)
            return self.offer.families.varied(self.builder.completion, baskets, allowed)
        histories = Histories.of_likes(baskets, self.builder.model.data.users)
        return self.builder.scorer(histories, baskets.offsets[1:] * 0 - 1)

    def tensor(self, values: np.ndarray) -> Tensor:
        return torch.tensor(values, device=self._device)

    @cached_property
    def reasons(self) -> Reasons:
        return Reasons(self.customers.sales, self._rows, self.offer.titles)

    def _is_personal(self, visitor: Visitor) -> bool:
        if self.ranks_baskets:
            return any(stance.is_positive for stance in visitor.stances.values())
        return bool(visitor.trained_row >= 0)

    def _for_visitor(
        self, visitor: Visitor, is_personal: bool, request: ListRequest, steering: Steering
    ) -> tuple[Integers, Floats]:
        kind, k, is_as_stored = request.kind, request.k, not visitor.news and not request.ranks_any
        ready = self._ready if is_personal and is_as_stored else None
        if (
            ready
            and visitor.row is not None
            and (found := ready.get(kind, visitor.row, k, steering))
        ):
            return found
        scores = self._scores(visitor) if is_personal else self._popularity
        # What was only looked at may still be bought for the first time.
        not_new = visitor.items("is_weak", False) if self.repeats else list(visitor.stances)
        is_open = self.open_items(kind, np.array(not_new, np.int64), visitor.items("is_sale"))
        if request.ranks_any and kind is Kind.FOR_YOU:
            is_open[visitor.items("is_positive")] = True
        items = steering.listed(scores, is_open, k)
        return items, scores[items]

    @cachedmethod(
        lambda self: self._scored,
        key=lambda self, visitor: (visitor.row, *visitor.news),
        lock=lambda self: self._remembering,
    )
    def _scores(self, visitor: Visitor) -> Floats:
        """Kept, since one page asks for several lists of one visitor."""
        return self._first_row(self.builder.scorer(visitor.history, visitor.trained_row))

    def _for_basket(
        self, request: ListRequest, steering: Steering, basket: Integers, visitor: Visitor | None
    ) -> list[Listed]:
        kind, offer, items = request.kind, self.offer, self.tensor(basket)
        if visitor:
            disliked = offer.marks(visitor.items("is_positive", False))
            steering = replace(steering, allowed=steering.allowed & ~disliked)
        if visitor and kind is Kind.TOGETHER and self.repeats:
            own = np.where(offer.marks(visitor.items("is_sale")), _OWN_ITEMS_BOOST, 1.0)
            steering = replace(
                steering, boosts=own * (1 if steering.boosts is None else steering.boosts)
            )
        offsets = self.tensor(np.array([0, len(basket)]))
        baskets = SparseMatrix(offsets, items, torch.ones_like(items).float(), len(offer.ids))
        scores = self._first_row(self.basket_scorer(kind, baskets, steering))
        found = steering.listed(scores, self.beside(kind, basket), request.k)
        likes = dict.fromkeys((offer.ids[item] for item in basket), True)
        causes = basket[: 0 if kind is Kind.SIMILAR else None]
        return self._explained(kind, None, found, scores[found], causes, likes)

    def _first_row(self, score: Scorer) -> Floats:
        return score(torch.zeros(1, dtype=torch.long, device=self._device))[0].numpy(force=True)

    def _basket(self, item_ids: Sequence[str]) -> Integers:
        for item_id in (item_id for item_id in item_ids if not self.offer.has_item(item_id)):
            raise NotFoundError(
                f"Unknown item {item_id[:60]!r} in {self.record.dataset}. "
                "The table items lists them."
            )
        return self.offer.indices(dict.fromkeys(item_ids))

    def _explained(
        self,
        kind: Kind,
        user_id: str | None,
        items: Integers,
        scores: Floats,
        history: Integers,
        likes: Mapping[str, bool],
    ) -> list[Listed]:
        offer, listed = self.offer, []
        causes = self.builder.causes(self.tensor(history), self.tensor(items), _MOST_CAUSES)
        if kind is Kind.TOGETHER and len(history) == 1:
            causes = [history.tolist()] * len(items)
        # A pinned item may be one that the model does not score at all.
        numbers = np.nan_to_num(scores).tolist()
        for item, score, places in zip(items.tolist(), numbers, causes, strict=True):
            item_id, because = offer.ids[item], [offer.ids[place] for place in places]
            reason = self.reasons.of(kind, user_id, item_id, because, likes)
            title, price = offer.titles[item_id], offer.price(item)
            listed.append(Listed(item_id, title, score, because, reason, price))
        return listed

    @cached_property
    def _popularity(self) -> Floats:
        """Recent sales, with all likes to part equals; or only those, unless times are real."""
        likes, recent = self.builder.popularity.numpy(force=True), self.customers.sales.recent()
        if recent.is_empty():
            return likes
        ids = self.offer.index.ids.to_frame()
        sales = ids.join(recent, "item_id", "left", maintain_order="left")["sales"]
        return np.asarray(
            sales.fill_null(0).cast(pl.Float32).to_numpy() + likes / (likes.max() + 1)
        )
