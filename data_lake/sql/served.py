"""What the catalog shows of one served dataset."""

from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, Self

from winnowrec.data_lake.records.publications import ARCHIVE, OUTCOMES, Publication
from winnowrec.data_lake.records.serving import LISTS, Serving, State
from winnowrec.data_lake.records.stage_records import ListsRecord
from winnowrec.data_lake.storage.store import Artifact


@dataclass(frozen=True)
class Served:
    state: State
    publications: list[Publication]
    results: list[Artifact]
    """Those that views read: the lists, their items, the archives and the outcomes."""

    @classmethod
    def of(cls, serving: Serving) -> Self:
        lake, state = serving.lake, serving.state()
        places = [(LISTS, state.lists), (OUTCOMES, state.outcomes)]
        places += [(ARCHIVE, one.archive) for one in state.publications]
        if state.lists and (lists := lake.find(LISTS, state.lists)):
            places.append(ListsRecord.of(lists).inputs["items"])
        results = [found for stage, key in places if key and (found := lake.find(stage, key))]
        return cls(state, serving.publications(state), results)

    def publication_rows(self) -> list[dict[str, Any]]:
        ends = (later.published_at for later in self.publications[1:])
        return [
            one.model_dump()
            | {"publication": one.number, "replaced_at": end, "has_lists": bool(one.archive)}
            for one, end in zip_longest(self.publications, ends)
        ]
