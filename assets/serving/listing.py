"""Every user's and item's lists from one champion, as a stored result."""

from collections.abc import Mapping
from pathlib import Path

import polars as pl
from pydantic_core import to_jsonable_python

from winnowrec.assets.cache.code_digest import code_digest
from winnowrec.assets.cache.context import Result, RunContext
from winnowrec.assets.cache.settings import ListSettings
from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.prepare.summaries import whole_histories
from winnowrec.data_lake.records import list_files
from winnowrec.data_lake.records.list_kinds import Kind
from winnowrec.data_lake.records.runs import RunRecord
from winnowrec.data_lake.records.serving import LISTS
from winnowrec.data_lake.records.stage_records import ListsRecord, SplitRecord
from winnowrec.data_lake.storage.files import digest
from winnowrec.data_lake.storage.store import Artifact

from .steady import EarlierLists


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
    setup, earlier = digest(to_jsonable_python([settings, rules, code()])), None
    if last and (made := ListsRecord.of(last)).setup == setup:
        if (made.champion, made.inputs) == (serving.key, places) and last.is_whole():
            return Result(LISTS, last, computed=False)  # or each run would follow the one before
        earlier = EarlierLists.of(context.lake, last, inputs, rules)

    def build(folder: Path) -> ListsRecord:
        tables = _tables(context, serving, inputs, earlier)
        if (table := tables[Kind.FOR_YOU]).is_empty():
            raise InputError(
                "No item is on offer to anyone. Check the items file's column available, and the "
                "dataset's rules."
            )
        for kind, lists in tables.items():
            list_files.write(lists, kind, folder)
        list_files.write_rules(rules, folder)
        return ListsRecord(
            users=table["user_id"].n_unique(),
            rows=len(table),
            champion=serving.key,
            inputs=places,
            allow_repeats=holds_repeats(context, serving),
            has_every_item=len(inputs["items"].read("ids")) <= settings.listed_items,
            setup=setup,
        )

    return context.cached(LISTS, [serving.key, places, setup, earlier and earlier.lists.key], build)


def _tables(
    context: RunContext, run: Artifact, inputs: Mapping[str, Artifact], earlier: EarlierLists | None
) -> dict[Kind, pl.DataFrame]:
    """A champion that continues scores only the users who are due. Any other scores them all."""
    from winnowrec.assets.training.loaded import Loaded

    from .batch_lists import item_lists, user_lists, with_reasons
    from .offer import ListRequest
    from .served_model import ServedModel

    settings, record = context.settings("recommendations", ListSettings), RunRecord.of(run)
    k, log = settings.list_length, inputs["interactions"]
    rows, lasting = whole_histories(log).collect(), dict[Kind, pl.DataFrame]()
    if earlier and record.parent_run_id and ListsRecord.of(earlier.lists).champion != run.key:
        lasting = earlier.lasting(settings.relist_days)
    if lasting:
        rows = rows.join(lasting[Kind.FOR_YOU], "user_id", "anti", maintain_order="left")
        earlier = None
    context.log(f"Listing {k} items for each of {rows['user_id'].n_unique():,} users")
    loaded = Loaded(context.lake, run, context.device)
    served = ServedModel(loaded, rows, log, inputs["items"], holds_repeats(context, run))
    served.steer(context.dataset.rules)
    tables = user_lists(served, ListRequest(int(k * settings.steadiness) if earlier else k))
    if earlier:
        tables = {
            kind: earlier.steadied(kind, tables[kind], k, settings.steadiness) for kind in tables
        }
    for kind in (kind for kind in Kind if not kind.is_for_users and served.ranks_baskets):
        tables[kind] = item_lists(served, ListRequest(k, kind=kind), settings.listed_items)
    run_id = pl.lit(record.run_id)
    for kind, lists in tables.items():
        tables[kind] = with_reasons(served, kind, lists.with_columns(run_id=run_id))
    for kind, lists in lasting.items():
        both = pl.concat([tables[kind], lists.with_columns(run_id=run_id)])
        tables[kind] = both.sort("user_id", maintain_order=True)
    return tables
