"""Business rules: what a shop lets into its lists, and what it puts first. They are only data."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveInt,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.ids import IdField

from .list_kinds import Kind

_MOST_IDS, _MOST_VALUES, _MOST_RULES = 100_000, 1000, 50


def _listed(given: object) -> object:
    return given if isinstance(given, list | tuple) else [given]


ONE_OR_MORE = BeforeValidator(_listed)
_Values = Annotated[list[str | bool | int | float], Field(max_length=_MOST_VALUES), ONE_OR_MORE]


class _Data(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )


class Condition(_Data):
    """On one column of the items. A value or a list alone stands for `any`."""

    any: _Values | None = None
    """The item has one of these values, in any letter case."""
    none: _Values | None = None
    """It has none of these."""
    min: float | None = None
    max: float | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_values(cls, given: object) -> object:
        return given if isinstance(given, Mapping) else {"any": _listed(given)}

    @model_validator(mode="after")
    def _can_be_met(self) -> Self:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is above max")
        return self


_Conditions = Annotated[dict[str, Condition], Field(max_length=_MOST_RULES)]


class Boost(_Data):
    where: _Conditions
    by: float = Field(ge=0.01, le=100)
    """An item's place is divided by this: with 4, the 20th competes for the 5th."""


class Rules(_Data):
    kinds: Annotated[list[Kind], ONE_OR_MORE] = list(Kind)
    """The kinds of list that these rules are for."""
    where: _Conditions = {}
    """By the item's column. An item must meet all."""
    block: Annotated[list[IdField], Field(max_length=_MOST_IDS), ONE_OR_MORE] = []
    pin: Annotated[list[IdField], Field(max_length=_MOST_VALUES), ONE_OR_MORE] = []
    """These come first, in this order, in each list that may hold them."""
    boost: Annotated[list[Boost], Field(max_length=_MOST_RULES), ONE_OR_MORE] = []
    at_most: Annotated[dict[str, PositiveInt], Field(max_length=_MOST_RULES)] = {}
    """By the item's column: how many items of a list may share a value."""
    one_variant: bool = False
    """Whether a list has at most one variant of a product."""


RuleSets = Annotated[list[Rules], Field(max_length=_MOST_RULES), ONE_OR_MORE]
"""One block of rules, or several that all hold."""
_READER: TypeAdapter[list[Rules]] = TypeAdapter(RuleSets)


def read_rules(given: str | Mapping[str, Any] | Sequence[Mapping[str, Any]] | None) -> list[Rules]:
    """Text is JSON."""
    try:
        if isinstance(given, str):
            return _READER.validate_json(given)
        return _READER.validate_python(given or [])
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(str(part)[:60] for part in first["loc"][1:])
        message = first["msg"].removeprefix("Value error, ")
        raise InputError(f"Bad rules: {place}{': ' * bool(place)}{message}.") from error


def as_json(rules: Sequence[Rules]) -> str:
    return _READER.dump_json(list(rules), exclude_defaults=True).decode()
