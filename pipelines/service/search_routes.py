"""Interactive search over HTTP."""

from io import BytesIO
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Response
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from winnowrec.assets.search.engine import SearchEngine
from winnowrec.assets.search.engines import SearchEngines
from winnowrec.data_lake.errors import NotFoundError
from winnowrec.data_lake.records.answers import Answers, SearchRecord
from winnowrec.data_lake.records.datasets import DatasetsFile
from winnowrec.data_lake.storage.current import Current
from winnowrec.data_lake.storage.store import Lake
from winnowrec.models.features.decoding import upright

from .fields import Id

_EXAMPLE_USERS = 3
_IMAGE_SIDE = 384

Text = Annotated[str, AfterValidator(lambda text: text.encode().decode())]
"""JSON can spell half of a surrogate pair, which can be neither tokenized nor stored."""


class Start(BaseModel):
    model_config = ConfigDict(extra="forbid")

    user_id: Id | None = Field(default=None, description="A known user, or nobody.")
    query: Text = Field(default="", description="Words that the first lists are to match.")
    method: str | None = Field(default=None, description="By default the best on validation.")


class Reply(BaseModel):
    model_config = ConfigDict(extra="forbid")

    round: Annotated[int, Field(description="The round that is answered, so none counts twice.")]
    liked: list[Id] = []
    disliked: list[Id] = []


class Item(BaseModel):
    item_id: str
    title: str | None
    has_picture: bool


class State(BaseModel):
    search_id: str
    user_id: str | None
    query: str
    method: str
    round: int
    shown: list[Item]
    liked: list[Item]


class Listed(BaseModel):
    name: str
    example_users: list[str]


def router(folder: Path) -> APIRouter:
    routes, engines = APIRouter(prefix="/datasets", tags=["search"]), SearchEngines(folder)

    def stored(dataset: str, search_id: str) -> tuple[SearchEngine, SearchRecord]:
        record = Answers(Lake.of(folder), dataset).get(search_id)
        return engines.at_hand(dataset, record.method), record

    @routes.get("")
    def datasets() -> list[Listed]:
        """Those that have been run, the last one added first."""
        listed = []
        for name in reversed(DatasetsFile(folder).names()):
            if rows := Current(Lake.of(folder), name).artifacts().get("interactions"):
                first = rows.scan("interactions").select("user_id").head(1000).collect().to_series()
                users = first.unique(maintain_order=True).head(_EXAMPLE_USERS)
                listed.append(Listed(name=name, example_users=users.to_list()))
        return listed

    @routes.post("/{dataset}/searches", status_code=201)
    def start_search(dataset: str, start: Start) -> State:
        engine = engines.fresh(dataset, start.method)
        return _state(engine, engine.start(start.user_id, start.query))

    @routes.get("/{dataset}/searches/{search_id}")
    def search(dataset: str, search_id: str) -> State:
        return _state(*stored(dataset, search_id))

    @routes.post("/{dataset}/searches/{search_id}/answers")
    def answer(dataset: str, search_id: str, reply: Reply) -> State:
        """Store a round's answers, and get the next round."""
        engine, _ = stored(dataset, search_id)
        return _state(engine, engine.answer(search_id, reply.round, reply.liked, reply.disliked))

    @routes.get("/{dataset}/searches/{search_id}/picture", response_class=Response)
    def image(dataset: str, search_id: str, item_id: str) -> Response:
        """A small JPEG."""
        path = stored(dataset, search_id)[0].images.get(item_id)
        if not path or not (image := upright(path, _IMAGE_SIDE)):
            raise NotFoundError("That item has no image that can be read.")
        image.thumbnail((_IMAGE_SIDE, _IMAGE_SIDE))
        image.save(jpeg := BytesIO(), "JPEG", quality=85)
        return Response(
            jpeg.getvalue(), 200, {"Cache-Control": "private, max-age=3600"}, "image/jpeg"
        )

    return routes


def _state(engine: SearchEngine, record: SearchRecord) -> State:
    def items(item_ids: list[str]) -> list[Item]:
        return [
            Item(item_id=i, title=engine.titles.get(i), has_picture=i in engine.images)
            for i in item_ids
        ]

    return State(
        **record.model_dump(include={"search_id", "user_id", "query", "method"}),
        round=len(record.rounds),
        shown=items(record.rounds[-1].shown),
        liked=items(record.liked),
    )
