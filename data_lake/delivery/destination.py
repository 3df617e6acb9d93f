"""Where lists of one kind are to go: a `deliver` block of datasets.toml, or one command."""

from pathlib import PurePosixPath
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, ValidationError

from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.records.list_kinds import Kind
from winnowrec.data_lake.sources.mirrors.urls import Url, is_url, scheme_of

POSTGRESQL = ("postgresql", "postgres")
# PostgreSQL would cut a longer name short, and so perhaps mean another table.
_LONGEST_NAME = 63


class Destination(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    to: str = Field(min_length=1)
    """A path or a URL, with any `${NAME}` unexpanded."""
    table: str | None = None
    """In a database: NAME or SCHEMA.NAME, exactly as they are spelled."""
    kind: Kind = Kind.FOR_YOU
    k: PositiveInt | None = None
    """The most items of each list; None for all that are served."""

    @classmethod
    def checked(cls, block: object) -> Self:
        """Its `ValueError` quotes no value, since any may be a URL with a password."""
        try:
            destination = cls.model_validate(block)
        except ValidationError as error:
            first = error.errors()[0]
            fault: str | None = ": ".join([*map(str, first["loc"]), first["msg"]])
        else:
            fault = destination._fault()
        if fault:
            raise ValueError(fault)
        return destination

    def __str__(self) -> str:
        return f"the table {self.table} of {self.to}" if self.table else self.to

    def place(self) -> str:
        """With the environment's values, so never show it."""
        place = Url(self.to).expanded()
        if fault := self._place_fault(place):
            raise InputError(f"{fault}.")
        return place

    def _fault(self) -> str | None:
        is_open = self.to.startswith("${")  # only the environment knows what it is
        if not is_open and (fault := self._place_fault(self.to)):
            return fault
        names = [] if self.table is None else self.table.split(".")
        is_sound = all(
            0 < len(one.encode()) <= _LONGEST_NAME and one.isprintable() for one in names
        )
        if len(names) > 2 or not is_sound:
            return f"a table is NAME or SCHEMA.NAME, each of 1 to {_LONGEST_NAME} bytes"
        return Url(self.to).fault(has_query=bool(self.table)) if is_url(self.to) else None

    def _place_fault(self, place: str) -> str | None:
        if (scheme := scheme_of(place)) not in ("", "s3", *POSTGRESQL):
            return "lists go to a path, or to a URL that starts with s3:// or postgresql://"
        if (scheme in POSTGRESQL) != bool(self.table):
            return "a postgresql:// URL and a table go together"
        is_file = PurePosixPath(place).suffix.lower() in (".csv", ".parquet")
        if not self.table and not is_file and not place.endswith("}"):
            return "a file's name must end in .csv or .parquet"
        return None


def destinations(blocks: object) -> list[Destination]:
    """Of one `deliver` block or several."""
    try:
        found = list(map(Destination.checked, blocks if isinstance(blocks, list) else [blocks]))
    except ValueError as error:
        raise ValueError(f"deliver: {error}") from None
    if len({(one.to, one.table) for one in found}) < len(found):
        raise ValueError("two deliver blocks name the same place, so one would replace the other")
    return found
