"""Which method and which trained model lead a person's search."""

import threading
from dataclasses import dataclass, field
from pathlib import Path

from winnowrec.assets.cache.context import Chain
from winnowrec.assets.training.loaded import serving_run
from winnowrec.data_lake.records.datasets import DatasetsFile
from winnowrec.data_lake.sql import catalog
from winnowrec.data_lake.storage.store import Lake
from winnowrec.models.search import methods

from .engine import Guide


@dataclass
class Guides:
    """Keeps each loaded guide of a working folder, until its model is trained again."""

    folder: Path
    _loaded: dict[tuple[str, str], Guide] = field(default_factory=dict)
    _turn: threading.Lock = field(default_factory=threading.Lock)

    def fresh(self, dataset: str, method: str | None) -> Guide:
        """For a new search."""
        DatasetsFile(self.folder).get(dataset)
        chain = Chain(self.folder, dataset)
        method = method or default_method(chain.lake, dataset)
        run = serving_run(chain.lake, dataset, methods.known(method).model)
        with self._turn:
            guide = self._loaded.get((dataset, method))
            if not guide or guide.run_key != run.key:
                guide = self._loaded[dataset, method] = Guide(chain, method, run)
        return guide

    def at_hand(self, dataset: str, method: str) -> Guide:
        """For a search that goes on."""
        guide = self._loaded.get((dataset, method))
        return guide if guide and guide.loaded.is_stored() else self.fresh(dataset, method)


def default_method(lake: Lake, dataset: str) -> str:
    """Of those that follow answers, the best on validation, if `searches` tried the usual one."""
    ranked = catalog.query(lake, "FROM best_search WHERE dataset = $dataset", {"dataset": dataset})
    tried = [name for name in ranked["method"] if (m := methods.method(name)) and m.follows_answers]
    return tried[0] if methods.DEFAULT in tried else methods.DEFAULT
