"""Deliver a dataset's served lists: after each change to them, or when someone asks."""

import glob
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePath
from typing import Any

from winnowrec.assets.cache.context import RunContext
from winnowrec.data_lake.delivery.destination import Destination
from winnowrec.data_lake.delivery.sending import Delivered, deliver
from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.records.datasets import DatasetsFile
from winnowrec.data_lake.records.serving import Serving
from winnowrec.data_lake.sources.mirrors.urls import is_url


def faults(context: RunContext, done: str) -> str:
    """Of the dataset's standing deliveries; empty if all went. `done` says what has succeeded."""
    if context.dataset.deliver and Serving(context.lake, context.name).state().lists:
        try:
            _deliver(context, context.dataset.deliver, context.folder)
        except InputError as error:
            return (
                f"{error}\n{done}, but that place still has what it had. The next run tries "
                f"again, as does: winnowrec deliver {context.name}"
            )
    return ""


def require(context: RunContext, done: str) -> None:
    if found := faults(context, done):
        raise InputError(found)


def by_hand(context: RunContext, block: Mapping[str, Any]) -> list[Delivered]:
    """`block` is as in datasets.toml. If it is empty, those that are there stand in."""
    if "to" in block:
        try:
            destination = Destination.checked(block)
        except ValueError as error:
            raise InputError(f"Cannot deliver: {error}.") from None
        return _deliver(context, [destination], Path.cwd())
    if block:
        raise InputError("--table, --kind and -k go with --to PLACE.")
    if not context.dataset.deliver:
        raise InputError(f"{context.name} has no deliver block in datasets.toml. Give --to PLACE.")
    return _deliver(context, context.dataset.deliver, context.folder)


def _deliver(context: RunContext, places: Sequence[Destination], base: Path) -> list[Delivered]:
    for destination in (one for one in places if not one.table):
        _require_no_source(context, destination, base)
    with context.lake.in_use():
        return deliver(Serving(context.lake, context.name), places, base, context.log)


def _require_no_source(context: RunContext, destination: Destination, base: Path) -> None:
    """Lists would replace that file, or be read as orders."""

    def whole(place: str, start: Path) -> PurePath:
        return PurePath(place) if is_url(place) else (start / Path(place).expanduser()).resolve()

    target, datasets = whole(destination.to, base), DatasetsFile(context.folder)
    for name, dataset in ((name, datasets.get(name)) for name in datasets.names()):
        for place in filter(None, (dataset.interactions, dataset.orders, dataset.items)):
            source = whole(place, context.folder)
            # The working folder's own name is no pattern.
            pattern = str(source).replace(folder := str(context.folder), glob.escape(folder), 1)
            if target.is_relative_to(source) or target.full_match(pattern):
                raise InputError(
                    f"Cannot deliver to {destination}: the dataset {name} reads {place}. "
                    "Name another place."
                )
