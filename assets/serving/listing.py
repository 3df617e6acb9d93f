"""Every user's and item's lists from one champion, as a stored result."""

from pathlib import Path

import polars as pl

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
from winnowrec.data_lake.storage.store import Artifact


def code() -> str:
    return code_digest(__name__, f"{__package__}.batch_lists")


def holds_repeats(context: RunContext, run: Artifact) -> bool:
    """Whether `for_you` does: as the setting says, or else if the run's rows count repeats."""
    stated = context.settings("recommendations", ListSettings).allow_repeats
    if stated is not None:
        return stated
    rows = context.lake.get(*RunRecord.of(run).inputs["interactions"])
    return SplitRecord.of(rows).counts_repeats


def listed(context: RunContext, serving: Artifact, inputs: dict[str, Artifact]) -> Result:
    """A champion's lists for these rows and items."""
    settings = context.settings("recommendations", ListSettings)
    places = {name: part.place for name, part in inputs.items()}
    rules = context.dataset.rules

    def build(folder: Path) -> ListsRecord:
        from winnowrec.assets.training.loaded import Loaded

        from .batch_lists import item_lists, user_lists, with_reasons
        from .offer import ListRequest
        from .served_model import ServedModel

        context.log(f"Listing {settings.list_length} items for each user")
        rows = whole_histories(inputs["interactions"]).collect()
        loaded = Loaded(context.lake, serving, context.device)
        repeats = holds_repeats(context, serving)
        served = ServedModel(loaded, rows, inputs["interactions"], inputs["items"], repeats)
        served.steer(rules)
        tables = user_lists(served, ListRequest(settings.list_length))
        if (table := tables[Kind.FOR_YOU]).is_empty():
            raise InputError(
                "No item is on offer to anyone. Check the items file's column available, and the "
                "dataset's rules."
            )
        for kind in (kind for kind in Kind if not kind.is_for_users and served.ranks_baskets):
            request = ListRequest(settings.list_length, kind=kind)
            tables[kind] = item_lists(served, request, settings.listed_items)
        run_id = pl.lit(RunRecord.of(serving).run_id)
        for kind, lists in tables.items():
            lists = with_reasons(served, kind, lists.with_columns(run_id=run_id))
            list_files.write(lists, kind, folder)
        list_files.write_rules(rules, folder)
        return ListsRecord(
            users=table["user_id"].n_unique(),
            rows=len(table),
            champion=serving.key,
            inputs=places,
            allow_repeats=repeats,
            has_every_item=len(served.offer.index) <= settings.listed_items,
        )

    return context.cached(LISTS, [serving.key, places, settings, rules, code()], build)
