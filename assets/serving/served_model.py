"""A stored run's model, which follows live events and stock. Threads may share it."""

import threading
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import polars as pl
from cachetools import LRUCache, cachedmethod

from winnowrec.assets.training.loaded import Loaded
from winnowrec.data_lake.live.store import LiveStore, RecentEvent, taken_by
from winnowrec.data_lake.records.rules import Rules
from winnowrec.data_lake.storage.store import Artifact
from winnowrec.models.events import Floats

from .ready_lists import ReadyLists
from .reasons import Reasons
from .shop_model import ShopModel
from .visitors import Visitor

_REMEMBERED_VISITORS, _REMEMBERED_SCORES = 2000, 16_000_000
_RECENT = pl.Schema(zip(RecentEvent._fields, [str] * 4 + [float] * 2, strict=True))


class ServedModel(ShopModel):
    def __init__(
        self, loaded: Loaded, rows: pl.DataFrame, log: Artifact, items: Artifact, repeats: bool
    ) -> None:
        self.record, self._rows = loaded.record, rows
        super().__init__(self.record.model, loaded.model, loaded.inputs, rows, log, items, repeats)
        self.live = LiveStore(loaded.lake, self.record.dataset)
        self._events_taken, self._changes_taken = taken_by(log), taken_by(items)
        self._last_change, self._changing = self._changes_taken, threading.Lock()
        self.ready: ReadyLists | None = None
        most = min(_REMEMBERED_VISITORS, _REMEMBERED_SCORES // len(self.offer.ids))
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
        self.ready = ReadyLists(lists, self.customers.index, self.offer)

    def visitor(self, user_id: str | None, session_id: str | None = None) -> Visitor:
        """Whoever has no stored row gets all their live events, which a k-core may leave out."""
        customers, taken = self.customers, self._events_taken
        user_row = None if user_id is None else customers.index.by_id.get(user_id)
        session_id = session_id or (user_id if user_id in customers.sessions else None)
        session_row = customers.sessions.get(session_id)
        row = session_row if user_row is None else user_row
        news = self.live.recent_events(
            user_id, taken * (user_row is not None), session_id, taken * (session_row is not None)
        )
        return Visitor(customers, row, [one for one in news if self.offer.has_item(one.item_id)])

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

    def knows(self, user_id: str) -> bool:
        return user_id in self.customers.index.by_id or bool(self.visitor(user_id).news)

    def is_personal(self, visitor: Visitor) -> bool:
        """Whether the model has anything to go on."""
        if self.ranks_baskets:
            return any(stance.is_positive for stance in visitor.stances.values())
        return bool(visitor.trained_row >= 0)

    @cachedmethod(
        lambda self: self._scored,
        key=lambda self, visitor: (visitor.row, *visitor.news),
        lock=lambda self: self._remembering,
    )
    def scores(self, visitor: Visitor) -> Floats:
        """Of every item. They are kept, since one page asks for several lists of one visitor."""
        if not self.is_personal(visitor):
            return self._popularity
        score = self.builder.scorer(visitor.history, visitor.trained_row)
        return score(self.tensor(np.array([0])))[0].numpy(force=True)

    @cached_property
    def reasons(self) -> Reasons:
        return Reasons(self.customers.sales, self._rows, self.offer.titles)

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
