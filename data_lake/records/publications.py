"""Each time that other lists began to serve."""

from collections.abc import Iterable
from datetime import datetime
from itertools import groupby

from pydantic import BaseModel

ARCHIVE, OUTCOMES = "archive", "outcomes"
"""The stages of one publication's kept lists, and of the sales that followed them all."""


class Publication(BaseModel):
    """Of a new champion, of one that is rolled back to, or of the same one for new stock."""

    number: int
    lists: str
    run_id: str
    model: str
    allow_repeats: bool
    published_at: datetime
    is_pending: bool = True
    """Until it is archived. Its lists, and what they were made from, stay until then."""
    archive: str | None = None
    """None again once its lists are no longer kept."""
    rows_until: datetime | None = None
    """The time of the newest row that the lists knew. None without real times."""


def terms(publications: Iterable[Publication]) -> list[list[Publication]]:
    """Each is of one champion, from when it took over until another did."""
    return [list(term) for _, term in groupby(publications, lambda one: one.run_id)]
