"""The state of a dataset's retraining. It needs no model, so it shows while none can be loaded."""

from pathlib import Path
from typing import Any

from winnowrec.data_lake.records.datasets import DatasetsFile
from winnowrec.data_lake.records.runs import RunRecord
from winnowrec.data_lake.records.serving import CHAMPION, Serving
from winnowrec.data_lake.records.stage_records import ListsRecord
from winnowrec.data_lake.storage.store import Lake

from .paging import Paging


def retraining(folder: Path, dataset: str, page: int) -> dict[str, Any]:
    retrain, lake = DatasetsFile(folder).get(dataset).retrain, Lake.of(folder)
    state = (serving := Serving(lake, dataset)).state()
    champions = [lake.find(CHAMPION, key) for key in reversed(state.champions)]
    records = [champion and RunRecord.of(champion) for champion in champions]
    lists, paging = serving.lists(), Paging(len(state.decisions), page)
    return {
        "state": state,
        "champion": records[0] if records else None,
        "earlier": list(filter(None, records[1:])),
        "lists": lists and ListsRecord.of(lists),
        # Not the whole block: a webhook's URL is a secret.
        "schedule": retrain and (retrain.schedule, retrain.timezone),
        "set_aside": state.set_aside_files(),
        "unusual": [file for file in reversed(state.admitted_files()) if file.note],
        "decisions": state.decisions[::-1][paging.rows],
        "paging": paging,
    }
