"""What a model counts in its training rows, kept in the lake where that takes long."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from winnowrec.data_lake.records.runs import RunRecord
from winnowrec.data_lake.records.serving import COUNTS
from winnowrec.data_lake.storage.files import digest
from winnowrec.data_lake.storage.store import Counts, Lake
from winnowrec.models.data import Arrays

from . import recipe


@dataclass(frozen=True)
class StoredCounts:
    """A `TrainingData.counted` for a stored run. No run refers to them, so `gc` clears them."""

    lake: Lake
    record: RunRecord
    model: str

    def __call__(self, name: str, count: Callable[[], Arrays]) -> Arrays:
        def build(folder: Path) -> Counts:
            for number, array in enumerate((arrays := count()).values()):
                np.save(folder / f"{number}.npy", array)
            return {"names": list(arrays)}

        key = digest([COUNTS, name, self.record.inputs, recipe.code(self.model)])
        with self.lake.in_use():
            stored = self.lake.cached(COUNTS, key, build, self.record.dataset)[0]
            return {one: stored.array(f"{n}.npy") for n, one in enumerate(stored.facts["names"])}
