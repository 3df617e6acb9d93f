"""Each dataset's champion in memory. A new one is loaded aside, and then takes over."""

import asyncio
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from winnowrec.assets.cache.context import RunContext
from winnowrec.assets.serving.answering import warm_up
from winnowrec.assets.serving.served_model import ServedModel
from winnowrec.assets.training.loaded import Loaded
from winnowrec.data_lake.errors import InputError, NotFoundError, UnavailableError
from winnowrec.data_lake.prepare.summaries import whole_histories
from winnowrec.data_lake.records.datasets import DatasetsFile
from winnowrec.data_lake.records.list_files import rules_of
from winnowrec.data_lake.records.runs import RunRecord
from winnowrec.data_lake.records.serving import CHAMPION, LISTS, Serving
from winnowrec.data_lake.records.stage_records import ListsRecord
from winnowrec.data_lake.storage.store import Lake

_POLL_SECONDS = 0.5


class Status(NamedTuple):
    champion: RunRecord | None
    """The one in memory."""
    fault: str | None
    """Why a newer champion, or newer rules, cannot be taken up."""


@dataclass
class _Slot:
    served: ServedModel | None = None
    is_published: bool = False
    revision: int = 0
    """Of the state that `served` is from."""
    seen: tuple[int, ...] = ()
    """When the state and datasets.toml had changed, at the last look."""
    fault: str | None = None
    turn: threading.Lock = field(default_factory=threading.Lock)


class ServedModels:
    def __init__(self, folder: Path) -> None:
        self._folder, self._datasets = folder, DatasetsFile(folder)
        self._slots: dict[str, _Slot] = {}

    async def get(self, dataset: str) -> ServedModel:
        if (slot := self._slots.get(dataset)) and slot.served:
            return slot.served
        if dataset not in self._datasets.names():
            raise NotFoundError(f"There is no dataset {dataset[:60]!r}. GET /datasets lists them.")
        slot = await asyncio.to_thread(self._refreshed, Serving(Lake.of(self._folder), dataset))
        if slot.served:
            return slot.served
        if slot.fault:
            raise UnavailableError(f"Cannot load {dataset}'s champion: {slot.fault}")
        raise NotFoundError(
            f"{dataset} has no champion. Run: winnowrec run {dataset} --select recommendations"
        )

    def statuses(self) -> dict[str, Status]:
        """Of the datasets that have published lists."""
        return {
            dataset: Status(slot.served.record if slot.served else None, slot.fault)
            for dataset, slot in list(self._slots.items())
            if slot.is_published
        }

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Stock has a thread of its own, so that it never waits for a champion to load."""
        stopped = threading.Event()

        def follow_champions() -> None:
            while not stopped.is_set():
                every = Serving.all_in(Lake.of(self._folder))
                for serving in every:  # none is taken for ready while the first is loading
                    self._slots.setdefault(serving.dataset, _Slot(is_published=True))
                for serving in every:
                    self._refreshed(serving)
                stopped.wait(_POLL_SECONDS)

        def follow_stock() -> None:
            while not stopped.wait(_POLL_SECONDS):
                for served in filter(None, [slot.served for slot in list(self._slots.values())]):
                    with suppress(InputError):  # a request for a user meets it too, and tells
                        served.follow_stock()

        threads = [
            threading.Thread(target=one, daemon=True) for one in (follow_champions, follow_stock)
        ]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            stopped.set()
            for thread in threads:
                thread.join()

    def _refreshed(self, serving: Serving) -> _Slot:
        slot = self._slots.setdefault(serving.dataset, _Slot())
        with slot.turn:
            paths = serving.path, self._datasets.path
            try:
                seen = tuple(path.stat().st_mtime_ns for path in paths if path.exists())
                if seen != slot.seen:
                    slot.seen = seen
                    self._take_up(serving, slot)
                    slot.fault = None
            except Exception as error:  # whatever it is, the old champion and rules go on serving
                slot.fault = str(error)
                warn = logging.getLogger("winnowrec").warning
                warn(f"Cannot load {serving.dataset}'s champion or rules: {error}")
        return slot

    def _take_up(self, serving: Serving, slot: _Slot) -> None:
        if serving.dataset not in self._datasets.names():
            slot.served, slot.is_published, slot.revision = None, False, 0
            return
        context, state = RunContext(self._folder, serving.dataset), serving.state()
        slot.is_published = bool(state.lists)
        if state.lists and state.revision != slot.revision:
            served = _served_model(context, state.lists)
            with suppress(InputError):  # it then serves under the rules of its lists
                served.steer(context.dataset.rules)
            slot.served, slot.revision = served, state.revision
        if slot.served:
            slot.served.customers.weigh(context.dataset.events)
            slot.served.steer(context.dataset.rules)


def _served_model(context: RunContext, key: str) -> ServedModel:
    lake = context.lake
    record = ListsRecord.of(lists := lake.get(LISTS, key))
    log, items = (lake.get(*record.inputs[name]) for name in ("interactions", "items"))
    device, weights = "auto", {}
    with suppress(InputError):  # a slip in datasets.toml must not keep published lists from serving
        device, weights = context.device, context.dataset.events
    loaded = Loaded(lake, lake.get(CHAMPION, record.champion), device)
    served = ServedModel(loaded, whole_histories(log).collect(), log, items, record.allow_repeats)
    served.customers.weigh(weights)
    served.steer(rules_of(lists))
    served.remember(lists)
    warm_up(served)
    served.follow_stock()
    return served
