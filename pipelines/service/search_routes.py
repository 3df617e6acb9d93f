"""Interactive search over HTTP."""

from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Response
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from winnowrec.assets.search.engine import SearchEngine
from winnowrec.assets.search.engines import SearchEngines
from winnowrec.data_lake.ids import IdField
from winnowrec.data_lake.records.answers import Answers, SearchRecord, as_marks
from winnowrec.data_lake.records.datasets import DatasetsFile
from winnowrec.data_lake.storage.current import Current
from winnowrec.data_lake.storage.store import Lake

from .cards import Card, cards, thumbnail

_EXAMPLE_USERS = 3

Text = Annotated[str, AfterValidator(lambda text: text.encode().decode())]
"""JSON can spell half of a surrogate pair, which can be neither tokenized nor stored."""


class Start(BaseModel):
    model_config = ConfigDict(extra="forbid")

    user_id: IdField | None = Field(default=None, description="A known user, or nobody.")
    query: Text = Field(default="", description="Words that the first lists are to match.")
    method: str | None = Field(default=None, description="By default the best on validation.")


class Reply(BaseModel):
    model_config = ConfigDict(extra="forbid")

    round: Annotated[int, Field(description="The round that is answered, so none counts twice.")]
    liked: list[IdField] = []
    disliked: list[IdField] = []


class Marks(BaseModel):
    """Of items from any round so far."""

    model_config = ConfigDict(extra="forbid")

    liked: list[IdField] = []
    disliked: list[IdField] = []
    cleared: list[IdField] = Field(default=[], description="Items whose marks are taken back.")


class State(BaseModel):
    search_id: str
    user_id: str | None
    query: str
    method: str
    round: int
    shown: list[Card]
    marks: dict[str, bool] = Field(description="Whether each marked item of `shown` is liked.")
    liked: list[Card] = Field(description="From all rounds, this one too.")


class Searchable(BaseModel):
    name: str
    example_users: list[str]


def router(folder: Path) -> APIRouter:
    routes, engines = APIRouter(prefix="/datasets", tags=["search"]), SearchEngines(folder)

    def stored(dataset: str, search_id: str) -> tuple[SearchEngine, SearchRecord]:
        record = Answers(Lake.of(folder), dataset).get(search_id)
        return engines.at_hand(dataset, record.method), record

    @routes.get("")
    def datasets() -> list[Searchable]:
        """Those that have been run, the last one added first."""
        listed = []
        for name in reversed(DatasetsFile(folder).names()):
            if rows := Current(Lake.of(folder), name).artifacts().get("interactions"):
                first = rows.scan("interactions").select("user_id").head(1000).collect().to_series()
                users = first.unique(maintain_order=True).head(_EXAMPLE_USERS)
                listed.append(Searchable(name=name, example_users=users.to_list()))
        return listed

    @routes.post("/{dataset}/searches", status_code=201)
    def start_search(dataset: str, start: Start) -> State:
        """Start a search, and get its first round."""
        engine = engines.fresh(dataset, start.method)
        return _state(engine, engine.start(start.user_id, start.query))

    @routes.get("/{dataset}/searches/{search_id}")
    def search(dataset: str, search_id: str) -> State:
        """A search as it stands."""
        return _state(*stored(dataset, search_id))

    @routes.post("/{dataset}/searches/{search_id}/marks")
    def mark(dataset: str, search_id: str, marks: Marks) -> State:
        """Store or take back answers, and stay in the round. Sending them twice does no harm."""
        engine, _ = stored(dataset, search_id)
        with engine.store.editing(search_id) as record:
            record.mark(as_marks(marks.liked, marks.disliked, marks.cleared))
        return _state(engine, record)

    @routes.post("/{dataset}/searches/{search_id}/answers")
    def answer(dataset: str, search_id: str, reply: Reply) -> State:
        """End a round with its marks and these answers, and get the next."""
        engine, _ = stored(dataset, search_id)
        return _state(engine, engine.answer(search_id, reply.round, reply.liked, reply.disliked))

    @routes.get("/{dataset}/searches/{search_id}/picture", response_class=Response)
    def image(dataset: str, search_id: str, item_id: str) -> Response:
        """A small JPEG."""
        return thumbnail(stored(dataset, search_id)[0].images, item_id)

    return routes


def _state(engine: SearchEngine, record: SearchRecord) -> State:
    last = record.rounds[-1]
    found = cards(engine.described, engine.images, [*last.shown, *record.liked])
    return State(
        **record.model_dump(include={"search_id", "user_id", "query", "method"}),
        round=len(record.rounds),
        shown=[found[item_id] for item_id in last.shown],
        marks=last.answers,
        liked=[found[item_id] for item_id in record.liked],
    )
