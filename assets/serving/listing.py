"""Every user's and item's lists from one champion, as a stored result."""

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

from .steady import ServedLists


def code() -> str:
    return code_digest(__name__, f"{__package__}.batch_lists", ServedLists.__module__)


def holds_repeats(context: RunContext, run: Artifact) -> bool:
    """Whether `for_you` does: as the setting says, or else if the run's rows count repeats."""
    stated = context.settings("recommendations", ListSettings).allow_repeats
    if stated is not None:
        return stated
    rows = context.lake.get(*RunRecord.of(run).inputs["interactions"])
    return SplitRecord.of(rows).counts_repeats


def listed(
    context: RunContext, serving: Artifact, inputs: dict[str, Artifact], last: Artifact | None = None
) -> Result:
    """A champion's lists for these rows and items. They keep close to the `last` ones."""
    settings = context.settings("recommendations", ListSettings)
    places = {name: part.place for name, part in inputs.items()}
    rules, k = context.dataset.rules, settings.list_length
    setup = digest(to_jsonable_python([settings, rules, code()]))
    if last and (made := ListsRecord.of(last)).setup == setup:
        if (made.champion, made.inputs) == (serving.key, places) and last.is_whole():
            return Result(LISTS, last, computed=False)  # or each run would follow the one before
        before = ServedLists.of(context.lake, last, inputs, rules)
    else:
        before = None

    def build(folder: Path) -> ListsRecord:
        from winnowrec.assets.training.loaded import Loaded

        from .batch_lists import item_lists, user_lists, with_reasons
        from .offer import ListRequest
        from .served_model import ServedModel

        record = RunRecord.of(serving)
        continues = bool(before and record.parent_run_id and made.champion != serving.key)
        copied = before.lasting(settings.relist_days) if before and continues else {}
        rows = whole_histories(inputs["interactions"]).collect()
        due = rows.join(copied[Kind.FOR_YOU], "user_id", "anti", maintain_order="left") if copied else rows
        if due.is_empty():
            due, copied = rows, {}
        context.log(f"Listing {k} items for each of {due['user_id'].n_unique():,} users")
        loaded = Loaded(context.lake, serving, context.device)
        repeats = holds_repeats(context, serving)
        served = ServedModel(loaded, due, inputs["interactions"], inputs["items"], repeats)
        served.steer(rules)
        if before and not continues:
            deep = user_lists(served, ListRequest(int(k * settings.steadiness))).items()
            tables = {kind: before.steadied(kind, one, k, settings.steadiness) for kind, one in deep}
        else:
            tables = user_lists(served, ListRequest(k))
        for kind in (kind for kind in Kind if not kind.is_for_users and served.ranks_baskets):
            tables[kind] = item_lists(served, ListRequest(k, kind=kind), settings.listed_items)
        run_id = pl.lit(record.run_id)
        for kind, lists in tables.items():
            lists = with_reasons(served, kind, lists.with_columns(run_id=run_id))
            if kind in copied:
                lists = pl.concat([lists, copied[kind].with_columns(run_id=run_id)])
                lists = lists.sort("user_id", maintain_order=True)
            list_files.write(lists, kind, folder)
            tables[kind] = lists
        if (table := tables[Kind.FOR_YOU]).is_empty():
            raise InputError(
                "No item is on offer to anyone. Check the items file's column available, and the "
                "dataset's rules."
            )
        list_files.write_rules(rules, folder)
        return ListsRecord(
            users=table["user_id"].n_unique(),
            rows=len(table),
            champion=serving.key,
            inputs=places,
            allow_repeats=repeats,
            has_every_item=len(served.offer.index) <= settings.listed_items,
            setup=setup,
        )

    return context.cached(LISTS, [serving.key, places, setup, before and before.lists.key], build)
