"""Deliver a dataset's served lists: after each change to them, or when someone asks."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from winnowrec.assets.cache.context import RunContext
from winnowrec.data_lake.delivery.destination import Destination
from winnowrec.data_lake.delivery.sending import Delivered, deliver
from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.records.serving import Serving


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
    with context.lake.in_use():
        return deliver(Serving(context.lake, context.name), places, base, context.log)
