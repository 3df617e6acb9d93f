"""The champion's lists over HTTP."""

from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, ConfigDict, Field

from winnowrec.assets.serving.offer import ListRequest
from winnowrec.assets.serving.served_model import Listed, ServedModel
from winnowrec.data_lake.errors import InputError, NotFoundError
from winnowrec.data_lake.ids import separated
from winnowrec.data_lake.records.list_kinds import Kind

from .fields import Id
from .served_models import ServedModels

_MOST, _NAMED_IN_A_NOTE = 1000, 5


class Filters(BaseModel):
    """A category or an id may be several, separated by commas."""

    model_config = ConfigDict(extra="forbid")

    k: int = Field(default=10, ge=1, le=_MOST, description="The length of the list.")
    category: list[str] = Field(default=[], max_length=_MOST, description="Any one of these.")
    exclude: list[Id] = Field(default=[], max_length=_MOST, description="Item ids to leave out.")
    include: list[Id] | None = Field(
        default=None, max_length=_MOST, description="Rank only these item ids."
    )

    def request(self, served: ServedModel, kind: Kind) -> ListRequest:
        categories = _separated(self.category, served.offer.has_category) or self.category
        include = self.include and _separated(self.include, served.offer.has_item)
        exclude = _separated(self.exclude, served.offer.has_item)
        return ListRequest(self.k, categories, exclude, include, kind)


class ForUser(Filters):
    user_id: str
    kind: Kind = Field(default=Kind.FOR_YOU, description="for_you, new or again.")


class ForItem(Filters):
    item_id: str


class ForBasket(Filters):
    items: list[Id] = Field(min_length=1, max_length=_MOST, description="Oldest first.")
    kind: Kind = Field(default=Kind.FOR_YOU, description="for_you, together or similar.")


class Answer(BaseModel):
    items: list[Listed]
    model: str
    run_id: str
    is_popular: bool = Field(
        default=False, description="True if nothing is known of the user's likes."
    )
    note: str | None = None


def router(models: ServedModels) -> APIRouter:
    """A list takes milliseconds, so each is made in the event loop: threads would only contend."""
    routes = APIRouter(prefix="/datasets/{dataset}", tags=["lists"])

    @routes.get("/recommendations")
    async def for_user(dataset: str, asked: Annotated[ForUser, Query()]) -> Answer:
        """An unknown user gets popular items."""
        served = await models.get(dataset)
        request, notes = asked.request(served, asked.kind), []
        is_popular = not served.is_personal(asked.user_id) and asked.kind is not Kind.AGAIN
        if is_popular:
            cause = (
                "The model has no likes of this user"
                if served.knows(asked.user_id)
                else "Unknown user"
            )
            notes.append(f"{cause}, so these are popular items.")
        elif not served.knows(asked.user_id):
            notes.append("Unknown user, so there is nothing to have again.")
        answer = _answer(served, served.for_user(asked.user_id, request), request, *notes)
        answer.is_popular = is_popular
        return answer

    @routes.post("/recommendations")
    async def for_basket(dataset: str, asked: ForBasket) -> Answer:
        """Items that are newer than the champion are passed over, unless all are."""
        served = await models.get(dataset)
        asked.kind.require_for_basket(len(set(asked.items)))
        if not (known := list(filter(served.offer.has_item, asked.items))):
            raise NotFoundError(f"{dataset} has none of the basket's items.")
        request, notes = asked.request(served, asked.kind), []
        if unknown := len(asked.items) - len(known):
            notes.append(f"{unknown:,} of the basket's items are unknown, and played no part.")
        return _answer(served, served.for_basket(known, request), request, *notes)

    @routes.get("/similar")
    async def similar(dataset: str, asked: Annotated[ForItem, Query()]) -> Answer:
        served = await models.get(dataset)
        request = asked.request(served, Kind.SIMILAR)
        return _answer(served, served.for_basket([asked.item_id], request), request)

    return routes


def _separated(values: list[str], is_known: Callable[[str], bool]) -> list[str]:
    if len(parts := separated(values, is_known)) > _MOST:
        raise InputError(f"Give at most {_MOST:,} values each of category, exclude and include.")
    return list(dict.fromkeys(parts))


def _answer(served: ServedModel, items: list[Listed], request: ListRequest, *notes: str) -> Answer:
    for kind, ids in {"excluded": request.exclude, "included": request.include or ()}.items():
        if unknown := [item_id for item_id in ids if not served.offer.has_item(item_id)]:
            first = ", ".join(repr(item_id[:60]) for item_id in unknown[:_NAMED_IN_A_NOTE])
            more = ", …" if len(unknown) > _NAMED_IN_A_NOTE else "."
            notes += (f"{len(unknown):,} of the {kind} ids are unknown: {first}{more}",)
    record = served.record
    return Answer(
        items=items, model=record.model, run_id=record.run_id, note=" ".join(notes) or None
    )
