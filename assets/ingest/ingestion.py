"""From a dataset's files to its interactions and items."""

import json
import shlex
from copy import copy
from datetime import datetime
from pathlib import Path

import polars as pl

from winnowrec.assets.cache.checks import require_no_faults
from winnowrec.assets.cache.code_digest import code_digest
from winnowrec.assets.cache.context import Result, RunContext, stage
from winnowrec.data_lake.clock import in_utc
from winnowrec.data_lake.demo import FILES
from winnowrec.data_lake.errors import InputError, SetAsideError
from winnowrec.data_lake.live.merging import with_live_events
from winnowrec.data_lake.live.stock import not_overruled, with_changes
from winnowrec.data_lake.live.store import LiveStore, note_taken
from winnowrec.data_lake.prepare.catalogue import catalogue, in_stock, item_tables
from winnowrec.data_lake.prepare.interactions import EmptyCellsError, InteractionSettings, prepare
from winnowrec.data_lake.prepare.summaries import write_tables
from winnowrec.data_lake.records.answers import Answers, as_rows
from winnowrec.data_lake.records.datasets import Dataset
from winnowrec.data_lake.records.serving import FEED_FILE, FeedFile, Serving
from winnowrec.data_lake.records.stage_records import (
    InteractionsRecord,
    ItemsRecord,
    ParsedFile,
    RawRecord,
)
from winnowrec.data_lake.sources.forgotten import Forgotten
from winnowrec.data_lake.sources.formats.blocks import content_of
from winnowrec.data_lake.sources.raw import Source
from winnowrec.data_lake.sources.shop.tables import TablesSource
from winnowrec.data_lake.storage.files import digest, write_atomically
from winnowrec.data_lake.storage.store import Counts

from .data_gate import DataGate
from .feed_files import all_parsed

_MODULES = {
    "demo_shop": ["demo.shop"],
    "raw_data": ["sources.recognise", "sources.shop.tables"],
    "interactions": ["prepare.interactions", "live.merging"],
    "items": ["prepare.catalogue", "live.stock"],
}


def code(name: str) -> str:
    return code_digest(__name__, *(f"winnowrec.data_lake.{module}" for module in _MODULES[name]))


@stage
def source(context: RunContext) -> Source:
    dataset, users = context.dataset, context.dataset.generated_users
    found = _generated(context, users) if users else dataset.source(context.folder, context.lake)
    found.forgotten = Forgotten.of(context.lake, context.name)
    return found


def gated_tables(context: RunContext) -> TablesSource | None:
    """The source, unless it is a dump or generated: no faulty export can get into those."""
    found = source(context)
    return (
        found if isinstance(found, TablesSource) and not context.dataset.generated_users else None
    )


def admitted_files(context: RunContext) -> list[FeedFile]:
    """None for a dump or a generated shop."""
    return _reading(context)[0]


def set_aside_files(context: RunContext) -> list[FeedFile]:
    return _reading(context)[1]


def require_all_files(context: RunContext) -> None:
    """Lists go on without a file that is set aside, but a result would pass for that file's."""
    for feed_file in set_aside_files(context):
        raise SetAsideError(
            f"{feed_file.file} is set aside, so results would not be of the files as they are. "
            f"{feed_file.fault}\nMend or remove it, or if it is as you want it: "
            f"winnowrec accept {context.name} {shlex.quote(feed_file.file)}"
        )


@stage
def _reading(context: RunContext) -> tuple[list[FeedFile], list[FeedFile]]:
    """Until there is a champion to protect, every file is admitted, and a bad one is an error."""
    found, serving = gated_tables(context), Serving(context.lake, context.name)
    if context.chosen_files is not None:
        return context.chosen_files, []
    if not found:
        return [], []
    if not serving.state().champions:
        return all_parsed(context, found), []
    with serving.editing() as state:
        (gate := DataGate(context, found, state)).vet()
    gate.require_stand_ins()
    for feed_file in state.set_aside_files():
        context.log(f"{feed_file.file} is set aside: {feed_file.fault}")
    return state.admitted_files(), state.set_aside_files()


@stage
def admitted_source(context: RunContext) -> Source:
    """Without any own file that the data gate has set aside."""
    if not (found := copy(gated_tables(context))):
        return source(context)
    found.parsed = {role: [] for role in found.tables}
    for feed_file in admitted_files(context):
        found.parsed[feed_file.role].append(context.lake.get(FEED_FILE, str(feed_file.key)))
    return found


def _generated(context: RunContext, users: int) -> Source:
    def build(folder: Path) -> Counts:
        from winnowrec.data_lake.demo.shop import write_shop

        context.log(f"Generating a shop of {users:,} made-up shoppers")
        write_shop(folder / "shop", users)
        return {}

    generated = context.cached("demo_shop", [users, code("demo_shop")], build)
    return Dataset.model_validate(FILES).source(generated.artifact.folder / "shop", context.lake)


@stage
def raw_data(context: RunContext) -> Result:
    files = admitted_source(context)

    def build(folder: Path) -> RawRecord:
        raw = files.read()
        tables = {"interactions": raw.interactions, "items": raw.items, "friends": raw.friends}
        for name, table in (tables | {"rejected_rows": raw.rejected}).items():
            if table is not None:
                table.write_parquet(folder / f"{name}.parquet", compression="lz4")
        # Ready-made vectors stay in the source; this makes a change of them a change of raw_data.
        write_atomically(folder / "contents.json", json.dumps(contents))
        return RawRecord(
            format=files.kind,
            rows=len(raw.interactions),
            item_rows=len(raw.items),
            rejected=len(raw.rejected),
            left_out=dict(raw.left_out),
            contents=contents,
            has_text=raw.has_text,
        )

    contents: dict[str, object]
    if isinstance(files, TablesSource) and files.parsed:
        contents = {role: [part.key for part in parts] for role, parts in files.parsed.items()}
    else:
        contents = {role: content_of(path, context.lake) for role, path in files.files.items()}
    key = [contents, files.filters, files.forgotten, code("raw_data")]
    result = context.cached("raw_data", key, build)
    if rejected := RawRecord.of(result.artifact).rejected:
        context.log(f"{rejected:,} malformed rows are left out. The table rejected_rows has each.")
    return result


@stage
def interactions(context: RunContext) -> Result:
    raw, is_dump = raw_data(context), source(context).is_dump
    settings = context.settings("interactions", InteractionSettings)
    answers = as_rows(Answers(context.lake, context.name).all() if settings.use_answers else [])
    live, weights = LiveStore(context.lake, context.name), context.dataset.events
    last_live = live.last_event(context.started_at)

    def events() -> pl.DataFrame:
        return with_live_events(raw.artifact.read("interactions"), live.events(last_live), weights)

    def build(folder: Path) -> InteractionsRecord:
        try:
            prepared = prepare(events(), settings, is_dump, weights, answers)
        except EmptyCellsError as error:
            raise InputError(f"{_files_lacking(context, error.column)}{error}") from error
        write_tables(prepared.tables, folder)
        rows = prepared.tables["interactions"]
        prepared.tables.clear()
        repeats = len(rows) - rows.n_unique(["user_id", "item_id"])
        require_no_faults("interactions", disjoint_splits=repeats)
        # The only way back to a review's text, so no later stage can read a held-out one.
        is_exported = pl.col("source_row") < RawRecord.of(raw.artifact).rows
        sources = rows.select(pl.when(is_exported, split="train").then("source_row"))
        note_taken(folder, last_live)
        sources.write_parquet(folder / "source_rows.parquet", compression="lz4")
        return prepared.record

    key = [raw.artifact.table_digest("interactions"), settings, is_dump, code("interactions")]
    key += [weights, live.version(last_live)]
    result = context.cached("interactions", [*key, digest(answers.write_json())], build)
    if result.computed and context.chosen_files is None:  # `add` says them itself
        for note in InteractionsRecord.of(result.artifact).notes:
            context.log(note)
    # Only now: files that give no current interactions must not displace the ones that did.
    scopes = {"interactions": InteractionSettings}
    if context.is_own(scopes):
        context.offer(raw, [], {})
    return context.offer(result, [raw.only("interactions")], scopes)


def _files_lacking(context: RunContext, column: str) -> str:
    stored = (
        context.lake.get(FEED_FILE, str(d.key))
        for d in admitted_files(context)
        if d.role == "interactions"
    )
    names = [ParsedFile.of(p).file for p in stored if p.read("rows", column)[column].has_nulls()]
    return f"{', '.join(names)[:300]}: " if names else ""


@stage
def items(context: RunContext) -> Result:
    raw, rows = raw_data(context), interactions(context)
    keep_unsold, tells_stock = source(context).lists_unsold_items, source(context).tells_stock
    keep_unsold &= InteractionsRecord.of(rows.artifact).core == 1
    changes = LiveStore(context.lake, context.name).changes()
    last_change = max(changes["number"], default=0)
    if len(changes) and context.dataset.items:
        changes = not_overruled(changes, raw.artifact.read("items"), _items_written_at(context))

    def build(folder: Path) -> ItemsRecord:
        interacted = rows.artifact.read("interactions", "item_id").to_series()
        listed = raw.artifact.read("items")
        table = catalogue(listed.drop("available"), interacted, keep_unsold=keep_unsold)
        available = in_stock(listed) if tells_stock else pl.lit(True)
        table = with_changes(table.with_columns(available=available), changes)
        write_tables(item_tables(table), folder)
        note_taken(folder, last_change)
        unsold = len(table.filter(~pl.col("has_interactions")))
        unlisted = len(table.join(listed, "item_id", "anti")) if tells_stock else 0
        titled = table["title"].count()
        return ItemsRecord(items=len(table), unsold=unsold, with_title=titled, unlisted=unlisted)

    inputs = [raw.only("items"), rows.only("interactions")]
    key = [[part.artifact.digest for part in inputs], keep_unsold, tells_stock, code("items")]
    key += [last_change, digest(changes.write_json())]
    return context.offer(context.cached("items", key, build), inputs, {})


def _items_written_at(context: RunContext) -> datetime:
    """Of the items file in use, which overrules the live changes from before it."""
    found = gated_tables(context)
    names = {one.file for one in admitted_files(context) if one.role == "items"}
    names -= {one.file for one in set_aside_files(context)}  # then an earlier copy stands in
    paths = [path for name, path in found.tables["items"].items() if name in names] if found else []
    return in_utc(max((path.stat().st_mtime for path in paths), default=0))
