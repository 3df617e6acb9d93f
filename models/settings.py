"""The base of every stage's and model's settings."""

from typing import Annotated, ClassVar, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

_Member = TypeVar("_Member")


def _listed(given: object) -> object:
    if isinstance(given, str):
        return [part.strip() for part in given.split(",") if part.strip()]
    return [given] if isinstance(given, int | float) else given


Fraction = Annotated[float, Field(ge=0, lt=1)]
Proportion = Annotated[float, Field(ge=0, le=1)]
Several = Annotated[tuple[_Member, ...], BeforeValidator(_listed)]
"""A list, one value, or text such as `10,20`."""


class Settings(BaseModel):
    """Frozen and validated; a field's docstring is its help text."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )
    inherits: ClassVar[tuple[str, "type[Settings]"] | None] = None
    """Another model, and its settings: what is set for that one holds for this one too."""


class Range(Settings):
    """Where tuning may put a number; a whole one if both ends are."""

    low: int | float
    high: int | float
    log: bool = False

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.low > self.high or (self.log and self.low <= 0):
            raise ValueError("low must be at most high, and above 0 on a log scale")
        return self
