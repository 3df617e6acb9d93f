"""Every user's and item's lists from one champion, as a stored result."""

from pathlib import Path

import polars as pl

from winnowrec.assets.cache.context import Result, RunContext
from winnowrec.assets.cache.settings import ListSettings
from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.memory import releasing
from winnowrec.data_lake.records import list_files
from winnowrec.data_lake.records.list_kinds import Kind
from winnowrec.data_lake.records.serving import LISTS
from winnowrec.data_lake.records.stage_records import ListsRecord
from winnowrec.data_lake.storage.store import Artifact

from .list_setup import holds_repeats, setup_of
from .steady import EarlierLists, Following


def listed(
    context: RunContext,
    serving: Artifact,
    inputs: dict[str, Artifact],
    last: Artifact | None = None,
) -> Result:
    """A champion's lists for these rows and items. They keep close to the `last` ones."""
    settings, rules = context.settings("recommendations", ListSettings), context.dataset.rules
    places = {name: part.place for name, part in inputs.items()}
    setup, earlier = setup_of(context), None
    if last and (made := ListsRecord.of(last)).setup == setup:
        if (made.champion, made.inputs) == (serving.key, places) and last.is_whole():
            return Result(LISTS, last, computed=False)  # or each run would follow the one before
        earlier = EarlierLists.of(context.lake, last, inputs, rules)

    def build(folder: Path) -> ListsRecord:
        from .list_parts import list_tables

        following = earlier.followed_by(serving, settings) if earlier else Following()
        with releasing():
            tables = list_tables(context, serving, inputs, following)
        written = {kind: list_files.write(lists, kind, folder) for kind, lists in tables.items()}
        counts = written[Kind.FOR_YOU].select(pl.col("user_id").n_unique(), pl.len())
        users, rows = counts.collect(engine="streaming").row(0)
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
