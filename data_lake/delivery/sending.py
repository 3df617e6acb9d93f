"""Send the served lists to their destinations."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.records.serving import Serving
from winnowrec.data_lake.sources.mirrors.urls import Url, scheme_of

from . import files, postgresql
from .destination import Destination
from .served_table import served_table


@dataclass(frozen=True)
class Delivered:
    """One delivery that succeeded.

    Attributes:
        to: Where it went, in words.
        kind: The kind of list.
        rows: How many rows are there now.
    """

    to: str
    kind: str
    rows: int


def deliver(
    serving: Serving, destinations: Sequence[Destination], base: Path, log: Callable[[str], None]
) -> list[Delivered]:
    """Each is tried, whichever fail. Call inside `Lake.in_use`. Relative paths start at `base`."""
    done, faults = [], []
    # The lists are read under the lock, so a slow run cannot put older ones over newer.
    with serving.lake.lock(f"delivery-{serving.dataset}"):
        for destination in destinations:
            url, kind = Url(destination.to), destination.kind
            try:
                rows = url.reading(partial(_send, serving, destination, base))
            except InputError as error:
                cause = str(error).removeprefix(f"Cannot read {url.written}: ")
                faults.append(f"Cannot deliver {kind} lists to {destination}: {cause}")
            else:
                log(f"Delivered {rows:,} rows of {kind} lists to {destination}")
                done.append(Delivered(str(destination), kind.value, rows))
    if faults:
        raise InputError("\n".join(faults))
    return done


def _send(serving: Serving, destination: Destination, base: Path) -> int:
    place, rows = destination.place(), served_table(serving, destination.kind, destination.k)
    if destination.table:
        postgresql.to_table(rows, place, destination.table)
    elif scheme_of(place):
        files.to_bucket(rows, place)
    else:
        files.to_path(rows, base / Path(place).expanduser())
    return len(rows)
