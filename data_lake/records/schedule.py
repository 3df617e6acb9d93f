"""A dataset's `retrain` block: when it is retrained, and who hears of a failure."""

from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    field_validator,
)

ON_CHANGE = "on_change"


class Retraining(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    schedule: str = "0 3 * * 1"
    """A cron expression, or `ON_CHANGE`."""
    timezone: str = "UTC"
    quiet_seconds: NonNegativeFloat = 60
    """A file that has not changed for this long has finished being written."""
    poll_seconds: PositiveInt | None = None
    """How often `ON_CHANGE` looks; None by whether the source is remote."""
    fresh_hours: PositiveFloat = 72
    """The feed has stopped if its newest file is older."""
    webhook: str | None = Field(default=None, pattern=r"^https?://")

    @field_validator("timezone")
    @classmethod
    def _is_a_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (ZoneInfoNotFoundError, OSError) as error:
            raise ValueError("write a time zone such as Europe/Oslo") from error
        return name
