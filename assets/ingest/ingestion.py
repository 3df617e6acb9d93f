"""From a dataset's files to its interactions and items."""

import json
import shlex
from copy import copy
from pathlib import Path

import polars as pl

from winnowrec.assets.cache.code_digest import code_digest
from winnowrec.assets.cache.context import Chain, Result, stage
from winnowrec.data_lake.errors import InputError, SetAsideError
from winnowrec.data_lake.prepare.catalogue import catalogue
from winnowrec.data_lake.prepare.interactions import EmptyCellsError, InteractionSettings, prepare
from winnowrec.data_lake.records.answers import Answers, as_rows
from winnowrec.data_lake.records.serving import DROP, Drop, Serving
from winnowrec.data_lake.sources.forgotten import Forgotten
from winnowrec.data_lake.sources.formats.blocks import content_of
from winnowrec.data_lake.sources.raw import Source
from winnowrec.data_lake.sources.recognise import recognise
from winnowrec.data_lake.sources.tables import TablesSource
from winnowrec.data_lake.storage.files import digest, write_atomically
from winnowrec.data_lake.storage.store import Facts

from .data_gate import DataGate
from .feed_files import all_parsed

_MODULES = {
    "demo_shop": ["demo.shop"],
    "raw_data": ["sources.recognise", "sources.tables"],
    "interactions": ["prepare.interactions"],
    "items": ["prepare.catalogue"],
}


def code(name: str) -> str:
    return code_digest(__name__, *(f"winnowrec.data_lake.{module}" for module in _MODULES[name]))


@stage
def source(chain: Chain) -> Source:
    users = chain.dataset.generated_users
    found = _generated(chain, users) if users else chain.dataset.source(chain.folder, chain.lake)
    found.forgotten = Forgotten.of(chain.lake, chain.name)
    return found


def admitted_drops(chain: Chain) -> list[Drop]:
    """None for a dump."""
    return _reading(chain)[0]


def set_aside_drops(chain: Chain) -> list[Drop]:
    return _reading(chain)[1]


def require_all_files(chain: Chain) -> None:
    """Lists go on without a file that is set aside, but a result would pass for that file's."""
    for drop in set_aside_drops(chain):
        raise SetAsideError(
            f"{drop.file} is set aside, so results would not be of the files as they are. "
            f"{drop.fault}\nMend or remove it, or if it is as you want it: "
            f"winnowrec accept {chain.name} {shlex.quote(drop.file)}"
        )


@stage
def _reading(chain: Chain) -> tuple[list[Drop], list[Drop]]:
    """Until there is a champion to protect, every file is admitted, and a bad one is an error."""
    found, serving = source(chain), Serving(chain.lake, chain.name)
    if chain.chosen_files is not None:
        return chain.chosen_files, []
    if not isinstance(found, TablesSource) or not serving.state().champions:
        return all_parsed(chain, found), []
    with serving.editing() as state:
        DataGate(chain, found, state).vet()
    for drop in state.set_aside_drops():
        chain.log(f"{drop.file} is set aside: {drop.fault}")
    return state.admitted_drops(), state.set_aside_drops()


@stage
def admitted_source(chain: Chain) -> Source:
    """Without any own file that the data gate has set aside."""
    if isinstance(found := source(chain), TablesSource):
        found = copy(found)
        found.parsed = {role: [] for role in found.tables}
        for drop in admitted_drops(chain):
            found.parsed[drop.role].append(chain.lake.get(DROP, str(drop.key)))
    return found


def _generated(chain: Chain, users: int) -> Source:
    def build(folder: Path) -> Facts:
        from winnowrec.data_lake.demo.shop import write_shop

        chain.log(f"Generating a shop of {users:,} made-up shoppers")
        write_shop(folder / "shop", users)
        return {}

    generated = chain.cached("demo_shop", [users, code("demo_shop")], build)
    return recognise(generated.artifact.folder / "shop", chain.lake)


@stage
def raw_data(chain: Chain) -> Result:
    files = admitted_source(chain)

    def build(folder: Path) -> Facts:
        raw = files.read()
        tables = {
            "interactions": raw.interactions,
            "items": raw.items,
            "rejected_rows": raw.rejected,
        }
        for name, table in (tables | {"friends": raw.friends}).items():
            if table is not None:
                table.write_parquet(folder / f"{name}.parquet", compression="lz4")
        # Ready-made vectors stay in the source; this makes a change of them a change of raw_data.
        write_atomically(folder / "contents.json", json.dumps(contents))
        counts = {"rows": len(raw.interactions), "item_rows": len(raw.items)}
        facts = {"format": files.kind, "rejected": len(raw.rejected), "left_out": raw.left_out}
        return counts | facts | {"contents": contents, "has_text": raw.has_text}

    contents: dict[str, object]
    if isinstance(files, TablesSource) and files.parsed:
        contents = {role: [part.key for part in parts] for role, parts in files.parsed.items()}
    else:
        contents = {role: content_of(path) for role, path in files.files.items()}
    key = [contents, files.filters, files.forgotten, code("raw_data")]
    result = chain.cached("raw_data", key, build)
    if rejected := result.artifact.facts["rejected"]:
        chain.log(f"{rejected:,} malformed rows are left out. The table rejected_rows has each.")
    return result


@stage
def interactions(chain: Chain) -> Result:
    raw, is_dump = raw_data(chain), source(chain).is_dump
    settings = chain.settings("interactions", InteractionSettings)
    answers = as_rows(Answers(chain.lake, chain.name).all() if settings.use_answers else [])

    def build(folder: Path) -> Facts:
        numbered = raw.artifact.read("interactions").with_row_index("source_row")
        try:
            prepared = prepare(numbered, settings, is_dump=is_dump)
        except EmptyCellsError as error:
            raise InputError(f"{_files_lacking(chain, error.column)}{error}") from error
        if len(answers):
            prepared = prepared.with_answers(answers)
        rows = prepared.rows
        rows.drop("source_row").write_parquet(folder / "interactions.parquet")
        # The only way back to a review's text, so no later stage can read a held-out one.
        sources = rows.select(pl.when(pl.col("split") == "train").then("source_row"))
        sources.write_parquet(folder / "source_rows.parquet", compression="lz4")
        return prepared.summary()

    key = [raw.artifact.table_digest("interactions"), settings, is_dump, code("interactions")]
    result = chain.cached("interactions", [*key, digest(answers.write_json())], build)
    # Only now: files that give no current interactions must not displace the ones that did.
    scopes = {"interactions": InteractionSettings}
    if chain.is_own(scopes):
        chain.offer(raw, [], {})
    return chain.offer(result, [raw.only("interactions")], scopes)


def _files_lacking(chain: Chain, column: str) -> str:
    stored = (chain.lake.get(DROP, str(d.key)) for d in admitted_drops(chain) if d.role != "items")
    names = [part.facts["file"] for part in stored if part.read("rows", column)[column].has_nulls()]
    return f"{', '.join(names)[:300]}: " if names else ""


@stage
def items(chain: Chain) -> Result:
    raw, rows = raw_data(chain), interactions(chain)
    keep_unsold = source(chain).lists_unsold_items and rows.artifact.facts["core"] == 1

    def build(folder: Path) -> Facts:
        interacted = rows.artifact.read("interactions", "item_id").to_series()
        listed = raw.artifact.read("items")
        table = catalogue(listed.drop("available"), interacted, keep_unsold=keep_unsold)
        in_stock = (
            listed.filter(pl.col("available").fill_null(True)) if chain.dataset.items else table
        )
        in_stock.select("item_id").write_parquet(folder / "offered.parquet")
        table.write_parquet(folder / "items.parquet")
        # Apart, so that a new title retrains only the models that read titles.
        table.select("item_id").write_parquet(folder / "ids.parquet")
        unsold = len(table.filter(~pl.col("has_interactions")))
        return {"items": len(table), "unsold": unsold, "with_title": table["title"].count()}

    inputs = [raw.only("items"), rows.only("interactions")]
    key = [[part.artifact.digest for part in inputs], keep_unsold, code("items")]
    return chain.offer(chain.cached("items", key, build), inputs, {})
