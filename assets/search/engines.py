"""Which method and which trained model lead a person's search."""

import threading
from dataclasses import dataclass, field
from pathlib import Path

from winnowrec.assets.cache.context import RunContext
from winnowrec.assets.training.loaded import serving_run
from winnowrec.data_lake.records.datasets import DatasetsFile
from winnowrec.data_lake.sql import catalog
from winnowrec.data_lake.storage.store import Lake
from winnowrec.models.search import methods

from .engine import SearchEngine


@dataclass
class SearchEngines:
    """Keeps each loaded guide of a working folder, until its model is trained again."""

    folder: Path
    _loaded: dict[tuple[str, str], SearchEngine] = field(default_factory=dict)
    _turn: threading.Lock = field(default_factory=threading.Lock)

    def fresh(self, dataset: str, method: str | None) -> SearchEngine:
        """For a new search."""
        DatasetsFile(self.folder).get(dataset)
        context = RunContext(self.folder, dataset)
        method = method or default_method(context.lake, dataset)
        run = serving_run(context.lake, dataset, methods.known(method).model)
        with self._turn:
            engine = self._loaded.get((dataset, method))
            if not engine or engine.run_key != run.key:
                engine = self._loaded[dataset, method] = SearchEngine(context, method, run)
        return engine

    def at_hand(self, dataset: str, method: str) -> SearchEngine:
        """For a search that goes on."""
        engine = self._loaded.get((dataset, method))
        return engine if engine and engine.loaded.is_stored() else self.fresh(dataset, method)


def default_method(lake: Lake, dataset: str) -> str:
    """Of those that follow answers, the best on validation, if `searches` tried the usual one."""
    ranked = catalog.query(lake, "FROM best_search WHERE dataset = $dataset", {"dataset": dataset})
    tried = [name for name in ranked["method"] if (m := methods.method(name)) and m.follows_answers]
    return tried[0] if methods.DEFAULT in tried else methods.DEFAULT
