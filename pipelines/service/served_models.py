"""Each dataset's champion in memory. A new one is loaded aside, and then takes over."""

import asyncio
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from winnowrec.assets.cache.context import RunContext
from winnowrec.assets.serving.served_model import ServedModel
from winnowrec.assets.training.loaded import Loaded
from winnowrec.data_lake.errors import NotFoundError
from winnowrec.data_lake.prepare.summaries import whole_histories
from winnowrec.data_lake.records.datasets import DatasetsFile
from winnowrec.data_lake.records.serving import CHAMPION, LISTS, Serving
from winnowrec.data_lake.records.stage_records import ListsRecord
from winnowrec.data_lake.storage.store import Lake

_POLL_SECONDS = 1.0


class ServedModels:
    def __init__(self, folder: Path) -> None:
        self._folder, self._turn = folder, threading.Lock()
        self._loaded: dict[str, ServedModel] = {}
        self._tried: dict[str, tuple[int, int]] = {}
        """The time of change and the revision of each state that was last looked at."""

    async def get(self, dataset: str) -> ServedModel:
        if dataset not in self._loaded:
            if dataset not in DatasetsFile(self._folder).names():
                raise NotFoundError(
                    f"There is no dataset {dataset[:60]!r}. GET /datasets lists them."
                )
            await asyncio.to_thread(self._refresh, Serving(Lake.of(self._folder), dataset))
        if served := self._loaded.get(dataset):
            return served
        raise NotFoundError(
            f"{dataset} has no champion. Run: winnowrec run {dataset} --select recommendations"
        )

    @contextmanager
    def watching(self) -> Iterator[None]:
        stopped = threading.Event()

        def watch() -> None:
            while not stopped.is_set():
                for serving in Serving.all_in(Lake.of(self._folder)):
                    self._refresh(serving)
                stopped.wait(_POLL_SECONDS)

        (watcher := threading.Thread(target=watch, daemon=True)).start()
        try:
            yield
        finally:
            stopped.set()
            watcher.join()

    def _refresh(self, serving: Serving) -> None:
        with self._turn:
            try:
                changed = serving.path.stat().st_mtime_ns if serving.path.exists() else 0
                before, revision = self._tried.get(serving.dataset, (0, 0))
                if changed != before:
                    self._tried[serving.dataset] = changed, revision
                    if (state := serving.state()).lists and state.revision != revision:
                        device = RunContext(self._folder, serving.dataset).device
                        served = _served_model(serving.lake, state.lists, device)
                        self._loaded[serving.dataset] = served
                        self._tried[serving.dataset] = changed, state.revision
            except Exception as error:  # whatever it is, the old champion goes on serving
                warn = logging.getLogger("winnowrec").warning
                warn(f"Cannot load {serving.dataset}'s champion: {error}")


def _served_model(lake: Lake, key: str, device: str) -> ServedModel:
    lists = lake.get(LISTS, key)
    record = ListsRecord.of(lists)
    rows, items = (lake.get(*record.inputs[name]) for name in ("interactions", "items"))
    loaded = Loaded(lake, lake.get(CHAMPION, record.champion), device)
    served = ServedModel(loaded, whole_histories(rows).collect(), rows, items, record.allow_repeats)
    served.remember(lists)
    served.warm_up()
    return served
