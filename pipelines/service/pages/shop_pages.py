"""The pages on which an owner looks up customers and items, and sees what they are served."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from winnowrec.assets.serving.answering import Asker, Listed, answer
from winnowrec.assets.serving.offer import ListRequest
from winnowrec.assets.serving.served_model import ServedModel
from winnowrec.data_lake.errors import NotFoundError
from winnowrec.data_lake.records.list_kinds import Kind
from winnowrec.pipelines.service.cards import Card, cards

from .directory import Directory
from .paging import Paging

_HISTORY = ("timestamp", "event", "quantity", "rating", "order_id")

Values = dict[str, Any]


@dataclass(frozen=True)
class ShopPages:
    """Each method gives the values for the template of its name."""

    served: ServedModel
    directory: Directory

    def find(self, text: str, items_page: int, customers_page: int) -> Values:
        text = text.strip()
        items = self.directory.find_items(text, items_page)
        customers = self.directory.find_customers(text, customers_page)
        # The directory lacks a customer who has only live events.
        is_listed = customers.paging.number > 1 or text in customers.rows["id"].to_list()
        found = self._cards(items.rows["id"])
        return {
            "text": text,
            "items": [found[item_id] for item_id in items.rows["id"]],
            "item_paging": items.paging,
            "customers": customers.rows.to_dicts(),
            "customer_paging": customers.paging,
            "is_newcomer": not is_listed and self.served.knows(text),
        }

    def customer(self, user_id: str, page: int) -> Values:
        answers = {
            kind: answer(self.served, Asker(user_id), ListRequest(kind=kind))
            for kind in Kind
            if kind.is_for_users
        }
        lists = {kind: answered.items for kind, answered in answers.items()}
        history = _history(self.served.events_of(user_id), page, "item_id")
        return {
            "user_id": user_id,
            "is_personal": not answers[Kind.FOR_YOU].is_popular,
            "lists": lists,
            "history": history,
            "cards": self._cards([*_named(lists.values()), *(e["item_id"] for e in history.rows)]),
        }

    def item(self, item_id: str, page: int) -> Values:
        events, is_known = self.directory.events_on(item_id), self.served.offer.has_item(item_id)
        if events.is_empty() and not is_known:
            raise NotFoundError(f"The champion has no item {item_id[:60]!r}.")
        lists = {
            kind: answer(self.served, Asker(basket=[item_id]), ListRequest(kind=kind)).items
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
