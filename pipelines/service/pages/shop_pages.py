"""The pages on which an owner looks up customers and items, and sees what they are served."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from winnowrec.assets.serving.offer import ListRequest
from winnowrec.assets.serving.served_model import Listed, ServedModel
from winnowrec.data_lake.errors import NotFoundError
from winnowrec.data_lake.records.list_kinds import Kind
from winnowrec.pipelines.service.cards import Card, cards

from .directory import Directory
from .paging import Paging

_FOUND_ITEMS, _FOUND_CUSTOMERS = 20, 10
_HISTORY = ("timestamp", "event", "quantity", "rating", "order_id")

Values = dict[str, Any]


@dataclass(frozen=True)
class ShopPages:
    """Each method gives the values for the template of its name."""

    served: ServedModel
    directory: Directory

    def find(self, text: str, items_page: int, customers_page: int) -> Values:
        text = text.strip()
        items, customers = self.directory.find_items(text), self.directory.find_customers(text)
        if text and not (customers["user_id"][:1] == text).any():
            customers = pl.concat([self._newcomer(text), customers], how="diagonal_relaxed")
        item_paging = Paging(len(items), items_page, _FOUND_ITEMS)
        customer_paging = Paging(len(customers), customers_page, _FOUND_CUSTOMERS)
        item_ids = items[item_paging.rows].to_list()
        found = self._cards(item_ids)
        return {
            "text": text,
            "items": [found[item_id] for item_id in item_ids],
            "item_paging": item_paging,
            "customers": customers[customer_paging.rows].to_dicts(),
            "customer_paging": customer_paging,
        }

    def customer(self, user_id: str, page: int) -> Values:
        lists = {
            kind: self.served.for_user(user_id, ListRequest(kind=kind))
            for kind in Kind
            if kind.is_for_users
        }
        history = _history(self.served.events_of(user_id), page, "item_id")
        return {
            "user_id": user_id,
            "is_personal": self.served.is_personal(user_id),
            "lists": lists,
            "history": history,
            "cards": self._cards([*_named(lists.values()), *(e["item_id"] for e in history.rows)]),
        }

    def item(self, item_id: str, page: int) -> Values:
        events, is_known = self.directory.events_on(item_id), self.served.offer.has_item(item_id)
        if events.is_empty() and not is_known:
            raise NotFoundError(f"There is no item {item_id[:60]!r}.")
        lists = {
            kind: self.served.for_basket([item_id], ListRequest(kind=kind))
            for kind in Kind
            if not kind.is_for_users and is_known and self.served.ranks_baskets
        }
        return {
            "item_id": item_id,
            "is_known": is_known,
            "model": self.served.record.model,
            "lists": lists,
            "history": _history(events, page, "user_id"),
            "cards": self._cards([item_id, *_named(lists.values())]),
        }

    def _newcomer(self, user_id: str) -> pl.DataFrame:
        """A row for one who has only live events, which the directory lacks."""
        events = self.served.events_of(user_id)
        row = events.select(user_id=pl.lit(user_id), events=pl.len(), last_seen=pl.max("timestamp"))
        return row.filter(pl.col("events") > 0)

    def _cards(self, item_ids: Iterable[str]) -> dict[str, Card]:
        return cards(self.served.offer.described, self.directory.images, item_ids)


@dataclass(frozen=True)
class History:
    rows: list[dict[str, Any]]
    paging: Paging
    columns: list[str]
    """Those that have any value."""
    others: int
    """How many items a customer's events are on, or how many customers an item's are of."""
    orders: int


def _history(events: pl.DataFrame, page: int, other: str) -> History:
    paging = Paging(len(events), page)
    columns = [name for name in _HISTORY if name in events and events[name].count()]

    def distinct(name: str) -> int:
        return events[name].drop_nulls().n_unique() if name in events else 0

    rows = events[paging.rows].to_dicts()
    return History(rows, paging, columns, distinct(other), distinct("order_id"))


def _named(lists: Iterable[Sequence[Listed]]) -> list[str]:
    return [name for items in lists for one in items for name in (one.item_id, *one.because)]
