"""An event and a change of an item, as a shop sends them."""

import uuid
from datetime import UTC, datetime, timedelta
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator, model_validator

from winnowrec.data_lake.clock import now
from winnowrec.data_lake.ids import IdField

LONGEST_ID = 200
_MOST_AHEAD, _LARGEST = timedelta(days=1), 1e12


def _checked(text: str) -> str:
    """Files' cells are read without the spaces around them too."""
    if not 0 < len(text := text.strip()) <= LONGEST_ID or not text.isprintable():
        raise ValueError(f"write 1 to {LONGEST_ID} printable characters")
    return text


Name = Annotated[IdField, AfterValidator(_checked)]
_Amount = Annotated[float, Field(ge=-_LARGEST, le=_LARGEST)]


class _Message(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )


class Event(_Message):
    event_id: Name = Field(default_factory=lambda: uuid.uuid4().hex)
    """Your own, so that a retry counts once."""
    user_id: Name | None = None
    session_id: Name | None = None
    item_id: Name
    event: Name | None = None
    """Its type, such as view, cart, purchase, return or dislike. Without one it is a purchase."""
    timestamp: datetime = Field(default_factory=now)
    """In UTC, unless it has a zone."""
    order_id: Name | None = None
    quantity: _Amount | None = None
    price: _Amount | None = None
    rating: _Amount | None = None

    @field_validator("timestamp")
    @classmethod
    def _in_utc(cls, time: datetime) -> datetime:
        if not 1970 <= time.year <= now().year + 1:
            raise ValueError("the time is before 1970 or in the future")
        time = time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time
        if time > now() + _MOST_AHEAD:
            raise ValueError("the time is over a day in the future")
        return time

    @model_validator(mode="after")
    def _is_someones(self) -> Self:
        if not self.user_id and not self.session_id:
            raise ValueError("give a user_id, a session_id or both")
        return self


class ItemChange(_Message):
    item_id: Name
    available: bool | _Amount | None = None
    """Yes or no, or the number in stock."""
    price: Annotated[_Amount, Field(ge=0)] | None = None

    @model_validator(mode="after")
    def _changes_something(self) -> Self:
        if self.available is None and self.price is None:
            raise ValueError("give available, price or both")
        return self
