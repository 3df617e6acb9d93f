"""The champion's lists over HTTP."""

from collections.abc import Callable, Iterable, Sequence
from typing import Annotated, Self

from fastapi import APIRouter, Query
from pydantic import BaseModel, ConfigDict, Field, model_validator

from winnowrec.assets.serving.answering import Answered, Asker, Listed, answer
from winnowrec.assets.serving.offer import ListRequest
from winnowrec.assets.serving.served_model import ServedModel
from winnowrec.data_lake.errors import InputError, NotFoundError
from winnowrec.data_lake.ids import IdField, separated
from winnowrec.data_lake.records.list_kinds import Kind
from winnowrec.data_lake.records.rules import Rules, RuleSets, read_rules

from .monitoring import Metrics
from .served_models import ServedModels

_MOST, _NAMED_IN_A_NOTE = 1000, 5


class Filters(BaseModel):
    """A category or an id may be several, separated by commas."""

    model_config = ConfigDict(extra="forbid")

    k: int = Field(default=10, ge=1, le=_MOST, description="The length of the list.")
    category: list[str] = Field(default=[], max_length=_MOST, description="Any one of these.")
    exclude: list[IdField] = Field(default=[], max_length=_MOST, description="Ids to leave out.")
    include: list[IdField] | None = Field(
        default=None, max_length=_MOST, description="Rank only these item ids."
    )

    def request(self, served: ServedModel, kind: Kind, rules: Sequence[Rules]) -> ListRequest:
        categories = _separated(self.category, served.offer.has_category) or self.category
        include = self.include and _separated(self.include, served.offer.has_item)
        exclude = _separated(self.exclude, served.offer.has_item)
        return ListRequest(self.k, categories, exclude, include, kind, rules)


class InQuery(Filters):
    rules: str | None = Field(default=None, description="Rules for this request, as JSON.")


class ForUser(InQuery):
    user_id: str | None = None
    session_id: str | None = Field(default=None, description="With user_id, or in its place.")
    kind: Kind = Field(default=Kind.FOR_YOU, description="for_you, new or again.")

    @model_validator(mode="after")
    def _is_for_someone(self) -> Self:
        if self.user_id is None and self.session_id is None:
            raise ValueError("give user_id or session_id")
        return self


class ForItem(InQuery):
    item_id: str


class InBody(Filters):
    user_id: IdField | None = None
    session_id: IdField | None = None
    items: list[IdField] = Field(
        default=[], max_length=_MOST, description="A basket, oldest first."
    )
    rank: list[IdField] | None = Field(
        default=None, min_length=1, max_length=_MOST, description="Put these items in order."
    )
    kind: Kind = Kind.FOR_YOU
    rules: RuleSets = Field(default=[], description="Rules for this request.")

    @model_validator(mode="after")
    def _is_for_something(self) -> Self:
        if self.user_id is None and self.session_id is None and not self.items:
            raise ValueError("give user_id, session_id or items")
        return self


class Answer(BaseModel):
    items: list[Listed]
    model: str
    run_id: str
    is_popular: bool = Field(
        default=False, description="True if nothing is known of the user's likes."
    )
    note: str | None = None
    unranked: list[str] = Field(default=[], description="Those of `rank` that `items` lacks.")


def router(models: ServedModels, metrics: Metrics) -> APIRouter:
    """A list takes milliseconds, so each is made in the event loop: threads would only contend."""
    routes = APIRouter(tags=["lists"])

    def reply(served: ServedModel, asker: Asker, request: ListRequest, *notes: str) -> Answer:
        answered, record = answer(served, asker, request), served.record
        metrics.count_list(record.dataset, request, answered)
        notes = (*_of_asker(answered, request.kind), *notes, *_of_unknown_ids(served, request))
        return Answer(
            items=answered.items,
            model=record.model,
            run_id=record.run_id,
            is_popular=answered.is_popular,
            note=" ".join(notes) or None,
        )

    @routes.get("/datasets/{dataset}/recommendations")
    async def for_user(dataset: str, asked: Annotated[ForUser, Query()]) -> Answer:
        """A list for a user or a session. An unknown one gets popular items."""
        served = await models.get(dataset)
        request = asked.request(served, asked.kind, read_rules(asked.rules))
        return reply(served, Asker(asked.user_id, asked.session_id), request)

    @routes.post("/datasets/{dataset}/recommendations")
    async def for_basket(dataset: str, asked: InBody) -> Answer:
        """A list for a basket, a user, a session, or these together.

        Items that are newer than the champion are passed over, unless nothing else is given.
        """
        served = await models.get(dataset)
        has_person = asked.user_id is not None or asked.session_id is not None
        needs_basket = not has_person or not asked.kind.is_for_users
        if needs_basket and asked.items:
            asked.kind.require_for_basket(len(set(asked.items)))
        known = list(filter(served.offer.has_item, asked.items))
        if needs_basket and asked.items and not known:
            raise NotFoundError(f"{dataset} has none of the basket's items.")
        request, notes = asked.request(served, asked.kind, asked.rules), []
        if unknown := len(asked.items) - len(known):
            notes.append(f"{unknown:,} of the basket's items are unknown, and played no part.")
        if asked.rank:
            request = request.ranking(
                asked.rank, asked.k if "k" in asked.model_fields_set else None
            )
        found = reply(served, Asker(asked.user_id, asked.session_id, known), request, *notes)
        listed = {one.item_id for one in found.items}
        found.unranked = [one for one in dict.fromkeys(asked.rank or ()) if one not in listed]
        return found

    @routes.get("/datasets/{dataset}/similar")
    async def similar(dataset: str, asked: Annotated[ForItem, Query()]) -> Answer:
        """Substitutes for one item."""
        served = await models.get(dataset)
        request = asked.request(served, Kind.SIMILAR, read_rules(asked.rules))
        return reply(served, Asker(basket=[asked.item_id]), request)

    return routes


def _separated(values: list[str], is_known: Callable[[str], bool]) -> list[str]:
    if len(parts := separated(values, is_known)) > _MOST:
        raise InputError(f"Give at most {_MOST:,} values each of category, exclude and include.")
    return list(dict.fromkeys(parts))


def _of_asker(answered: Answered, kind: Kind) -> list[str]:
    if answered.is_popular:
        cause = "The model has no likes of this user" if answered.is_known else "Unknown user"
        return [f"{cause}, so these are popular items."]
    if kind is Kind.AGAIN and not answered.is_known:
        return ["Unknown user, so there is nothing to have again."]
    return []


def _of_unknown_ids(served: ServedModel, request: ListRequest) -> list[str]:
    named = {
        "excluded": request.exclude,
        "included": () if request.ranks_any else request.include or (),
        "pinned": [item_id for rules in request.rules for item_id in rules.pin],
        "blocked": [item_id for rules in request.rules for item_id in rules.block],
    }
    return [note for role, ids in named.items() for note in unknown_ids_note(served, role, ids)]


def unknown_ids_note(served: ServedModel, role: str, ids: Iterable[str]) -> list[str]:
    if not (unknown := [one for one in dict.fromkeys(ids) if not served.offer.has_item(one)]):
        return []
    first = ", ".join(repr(item_id[:60]) for item_id in unknown[:_NAMED_IN_A_NOTE])
    more = ", …" if len(unknown) > _NAMED_IN_A_NOTE else "."
    return [f"{len(unknown):,} of the {role} ids are unknown: {first}{more}"]
