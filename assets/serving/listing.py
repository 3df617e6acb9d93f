"""Every user's and item's lists from one champion, as a stored result."""

import math
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl
from pydantic_core import to_jsonable_python

from winnowrec.assets.cache.code_digest import code_digest
from winnowrec.assets.cache.context import Result, RunContext
from winnowrec.assets.cache.settings import ListSettings
from winnowrec.assets.cache.shared_work import Work, in_parts
from winnowrec.assets.training import recipe
from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.memory import release_unused
from winnowrec.data_lake.prepare.summaries import whole_histories
from winnowrec.data_lake.records import list_files
from winnowrec.data_lake.records.list_kinds import Kind
from winnowrec.data_lake.records.runs import RunRecord
from winnowrec.data_lake.records.serving import LISTS
from winnowrec.data_lake.records.stage_records import ListsRecord, SplitRecord
from winnowrec.data_lake.storage.files import digest
from winnowrec.data_lake.storage.store import Artifact

from .steady import EarlierLists

if TYPE_CHECKING:
    from .served_model import ServedModel

LISTING = "listing"
# Enough for each shortcut of ranking to pay, and few enough to take little memory.
_PART_USERS = 40_000


def code() -> str:
    return code_digest(__name__, f"{__package__}.batch_lists", EarlierLists.__module__)


def holds_repeats(context: RunContext, run: Artifact) -> bool:
    """Whether `for_you` does: as the setting says, or else if the run's rows count repeats."""
    stated = context.settings("recommendations", ListSettings).allow_repeats
    if stated is not None:
        return stated
    rows = context.lake.get(*RunRecord.of(run).inputs["interactions"])
    return SplitRecord.of(rows).counts_repeats


def listed(
    context: RunContext,
    serving: Artifact,
    inputs: dict[str, Artifact],
    last: Artifact | None = None,
) -> Result:
    """A champion's lists for these rows and items. They keep close to the `last` ones."""
    settings, rules = context.settings("recommendations", ListSettings), context.dataset.rules
    places = {name: part.place for name, part in inputs.items()}
    setup, earlier = _setup(context), None
    if last and (made := ListsRecord.of(last)).setup == setup:
        if (made.champion, made.inputs) == (serving.key, places) and last.is_whole():
            return Result(LISTS, last, computed=False)  # or each run would follow the one before
        earlier = EarlierLists.of(context.lake, last, inputs, rules)

    def build(folder: Path) -> ListsRecord:
        record, lasting = RunRecord.of(serving), None
        if (
            earlier
            and record.parent_run_id
            and ListsRecord.of(earlier.lists).champion != serving.key
        ):
            lasting = earlier.lasting(settings.relist_days)
        tables = _tables(context, serving, inputs, earlier if lasting is None else None, lasting)
        for kind in list(tables):
            release_unused()
            lists = tables.pop(kind)
            if earlier and lasting is not None and kind.is_for_users:
                lists = earlier.joined_to(kind, lists, lasting, record.run_id)
            list_files.write(lists, kind, folder)
            if kind is Kind.FOR_YOU:
                users, rows = lists["user_id"].n_unique(), len(lists)
        if not rows:
            raise InputError(
                "No item is on offer to anyone. Check the items file's column available, and the "
                "dataset's rules."
            )
        list_files.write_rules(rules, folder)
        return ListsRecord(
            users=users,
            rows=rows,
            champion=serving.key,
            inputs=places,
            allow_repeats=holds_repeats(context, serving),
            has_every_item=len(inputs["items"].read("ids")) <= settings.listed_items,
            setup=setup,
        )

    return context.cached(LISTS, [serving.key, places, setup, earlier and earlier.lists.key], build)


def _tables(
    context: RunContext,
    run: Artifact,
    inputs: Mapping[str, Artifact],
    earlier: EarlierLists | None,
    lasting: pl.Series | None,
) -> dict[Kind, pl.DataFrame]:
    """Of every item, and of every user but the `lasting` ones."""
    from .batch_lists import item_lists, with_reasons
    from .offer import ListRequest

    settings, record = context.settings("recommendations", ListSettings), RunRecord.of(run)
    k, run_id = settings.list_length, pl.lit(record.run_id)
    rows = whole_histories(inputs["interactions"]).collect()
    if lasting is not None:
        rows = rows.filter(~pl.col("user_id").is_in(lasting.implode()))
    context.log(f"Listing {k} items for each of {rows['user_id'].n_unique():,} users")
    served = _served(context, run, inputs, rows)
    depth = int(k * settings.steadiness) if earlier else k
    users = served.customers.index.ids.to_frame()
    size = math.ceil(len(users) / math.ceil(len(users) / _PART_USERS)) if len(users) else 1
    arguments = {
        "places": {name: part.place for name, part in {"run": run, **inputs}.items()},
        "depth": depth,
        "setup": _shared_setup(context, run),
    }
    work = partial(_scored, served, depth)
    parts = list(users.iter_slices(size)) or [users]
    pieces = {kind: list[pl.DataFrame]() for kind in Kind if kind.is_for_users}
    for scored in in_parts(context, parts, work, LISTING, arguments):
        last = None
        for kind, found in pieces.items():
            lists = scored.filter(kind=kind.value).drop("kind")
            lists = earlier.steadied(kind, lists, k, settings.steadiness) if earlier else lists
            if last is None or not lists.equals(last):  # without repeats, `new` is `for_you`
                last, explained = (
                    lists,
                    with_reasons(served, kind, lists.with_columns(run_id=run_id)),
                )
            found.append(explained)
        release_unused()
    tables = {kind: pl.concat(found) for kind, found in pieces.items()}
    for kind in (kind for kind in Kind if not kind.is_for_users and served.ranks_baskets):
        lists = item_lists(served, ListRequest(k, kind=kind), settings.listed_items)
        tables[kind] = with_reasons(served, kind, lists.with_columns(run_id=run_id))
    return tables


def on_a_worker(context: RunContext, arguments: dict[str, Any]) -> Work | None:
    inputs = context.lake.get_all(arguments["places"])
    if _shared_setup(context, inputs["run"]) != arguments["setup"]:
        return None
    rows = whole_histories(inputs["interactions"]).collect()
    return partial(_scored, _served(context, inputs["run"], inputs, rows), arguments["depth"])


def _setup(context: RunContext) -> str:
    """A digest of what decides lists, but for their champion and data."""
    settings = context.settings("recommendations", ListSettings)
    return digest(to_jsonable_python([settings, context.dataset.rules, code()]))


def _shared_setup(context: RunContext, run: Artifact) -> str:
    return digest([_setup(context), recipe.code(RunRecord.of(run).model)])


def _served(
    context: RunContext, run: Artifact, inputs: Mapping[str, Artifact], rows: pl.DataFrame
) -> ServedModel:
    from winnowrec.assets.training.loaded import Loaded

    from .served_model import ServedModel

    loaded, repeats = Loaded(context.lake, run, context.device), holds_repeats(context, run)
    served = ServedModel(loaded, rows, inputs["interactions"], inputs["items"], repeats)
    served.steer(context.dataset.rules)
    return served


def _scored(served: ServedModel, depth: int, users: pl.DataFrame) -> pl.DataFrame:
    """Their lists of every kind, in one table."""
    from .batch_lists import user_lists
    from .offer import ListRequest

    rows = served.customers.index.indices(users["user_id"]).cast(pl.Int64).to_numpy()
    tables = user_lists(served, ListRequest(depth), served.tensor(rows))
    return pl.concat(table.with_columns(kind=pl.lit(kind.value)) for kind, table in tables.items())
