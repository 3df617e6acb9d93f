"""Events, and changes of stock and price, as they happen."""

import asyncio
import math
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Annotated

from fastapi import APIRouter, Body, HTTPException
from pydantic import BaseModel, Field

from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.live.messages import Event, ItemChange
from winnowrec.data_lake.live.store import RecentEvent
from winnowrec.data_lake.records.rules import ONE_OR_MORE

from .list_routes import unknown_ids_note
from .monitoring import Metrics
from .served_models import ServedModels

LARGEST_BATCH, ROWS_A_SECOND, LARGEST_BURST = 1000, 2000, 20_000
_BATCH = Field(min_length=1, max_length=LARGEST_BATCH), ONE_OR_MORE, Body()


class Stored(BaseModel):
    stored: int
    duplicates: int = Field(default=0, description="Events whose event_id had come before.")
    ignored: int = Field(default=0, description="Events of people who have been forgotten.")
    note: str | None = None


@dataclass
class RateLimit:
    """A token bucket."""

    left: float = LARGEST_BURST
    counted_at: float = field(default_factory=time.monotonic)

    def take(self, rows: int) -> None:
        now = time.monotonic()
        self.left = min(LARGEST_BURST, self.left + (now - self.counted_at) * ROWS_A_SECOND)
        self.counted_at = now
        if rows > self.left:
            wait = {"Retry-After": str(math.ceil((rows - self.left) / ROWS_A_SECOND))}
            raise HTTPException(429, f"Send at most {ROWS_A_SECOND:,} rows a second.", wait)
        self.left -= rows


def router(models: ServedModels, metrics: Metrics) -> APIRouter:
    routes, limit = APIRouter(tags=["live"]), RateLimit()

    @routes.post("/datasets/{dataset}/events")
    async def add_events(dataset: str, events: Annotated[list[Event], *_BATCH]) -> Stored:
        """One event or a list. All are on disk before the answer, and the next list has them."""
        served = await models.get(dataset)
        for name in {event.event for event in events}:
            if served.customers.meaning(RecentEvent("", name)).weight is None:
                raise InputError(
                    f"The type of event {name!r} is unknown, so nothing is stored. Use view, cart, "
                    f"purchase, return or dislike, or weigh it under [datasets.{dataset}.events]."
                )
        limit.take(len(events))
        receipt = await asyncio.to_thread(served.live.add_events, events)
        metrics.count_events(dataset, receipt)
        note = _joined(unknown_ids_note(served, "item", (event.item_id for event in events)))
        return Stored(**receipt._asdict(), note=note)

    @routes.post("/datasets/{dataset}/items")
    async def change_items(dataset: str, changes: Annotated[list[ItemChange], *_BATCH]) -> Stored:
        """The stock or price of one item, or of a list. It holds until a newer items file."""
        served = await models.get(dataset)
        limit.take(len(changes))
        await asyncio.to_thread(served.live.change_items, changes)
        await asyncio.to_thread(served.follow_stock)
        note = _joined(unknown_ids_note(served, "item", (change.item_id for change in changes)))
        return Stored(stored=len(changes), note=note)

    return routes


def _joined(notes: Iterable[str]) -> str | None:
    return " ".join(f"{note} They count once a run has learned of them." for note in notes) or None
