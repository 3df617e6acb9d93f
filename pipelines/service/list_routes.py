"""The champion's lists over HTTP."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, ConfigDict, Field

from winnowrec.assets.retraining.shelf import Listed, Shelf, Wish
from winnowrec.data_lake.errors import NotFoundError

from .shelves import Shelves

_MOST = 1000


class Filters(BaseModel):
    model_config = ConfigDict(extra="forbid")

    k: int = Field(default=10, ge=1, le=_MOST, description="The length of the list.")
    category: list[str] = Field(default=[], max_length=_MOST, description="Any one of these.")
    exclude: list[str] = Field(default=[], max_length=_MOST, description="Item ids to leave out.")

    @property
    def wish(self) -> Wish:
        return Wish(self.k, self.category, self.exclude)


class ForUser(Filters):
    user_id: str


class ForItem(Filters):
    item_id: str


class ForBasket(Filters):
    items: list[str] = Field(min_length=1, max_length=_MOST, description="Oldest first.")


class Answer(BaseModel):
    items: list[Listed]
    model: str
    run_id: str
    is_popular: bool = Field(
        default=False, description="True if nothing is known of the user's likes."
    )
    note: str | None = None


def router(shelves: Shelves) -> APIRouter:
    """A list takes milliseconds, so each is made in the event loop: threads would only contend."""
    routes = APIRouter(prefix="/datasets/{dataset}", tags=["lists"])

    @routes.get("/recommendations")
    async def for_user(dataset: str, asked: Annotated[ForUser, Query()]) -> Answer:
        """An unknown user gets popular items."""
        shelf = await shelves.get(dataset)
        answer = _answer(shelf, shelf.for_user(asked.user_id, asked.wish))
        if not shelf.is_personal(asked.user_id):
            cause = (
                "The model has no likes of this user"
                if shelf.knows(asked.user_id)
                else "Unknown user"
            )
            answer.is_popular, answer.note = True, f"{cause}, so these are popular items."
        return answer

    @routes.post("/recommendations")
    async def for_basket(dataset: str, asked: ForBasket) -> Answer:
        """Items that are newer than the champion are passed over, unless all are."""
        shelf = await shelves.get(dataset)
        if not (known := list(filter(shelf.has_item, asked.items))):
            raise NotFoundError(f"{dataset} has none of the basket's items.")
        answer = _answer(shelf, shelf.for_basket(known, asked.wish))
        if unknown := len(asked.items) - len(known):
            answer.note = f"{unknown:,} of the basket's items are unknown, and played no part."
        return answer

    @routes.get("/similar")
    async def similar(dataset: str, asked: Annotated[ForItem, Query()]) -> Answer:
        shelf = await shelves.get(dataset)
        return _answer(shelf, shelf.similar(asked.item_id, asked.wish))

    return routes


def _answer(shelf: Shelf, items: list[Listed]) -> Answer:
    return Answer(items=items, model=shelf.record.model, run_id=shelf.record.run_id)
