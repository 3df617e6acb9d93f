"""A dataset as files: whole, or its likes, split and features for MMRec or RecBole."""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import polars as pl

from winnowrec.assets.cache.context import RunContext
from winnowrec.assets.cache.settings import ContentSettings, portable
from winnowrec.assets.ingest import ingestion
from winnowrec.assets.ingest.images import image_files
from winnowrec.data_lake.errors import InputError, naming_a_full_disk, unknown
from winnowrec.data_lake.live.merging import with_live_events
from winnowrec.data_lake.live.store import LiveStore
from winnowrec.data_lake.prepare.export import write_mmrec, write_recbole
from winnowrec.data_lake.records.stage_records import FeaturesRecord, RawRecord
from winnowrec.data_lake.sources.dumps import exported
from winnowrec.data_lake.sources.formats.blocks import content_of
from winnowrec.data_lake.storage.store import Artifact, Lake

from .content_graphs import item_content
from .modalities import features


def export(context: RunContext, out: Path, format: str) -> list[Path]:
    """Builds whatever is missing. No file appears before all are written."""
    if format not in _WRITERS:
        raise unknown("format", format, _WRITERS)
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} is there already. Name a new or empty folder.")
    with context.lake.in_use():
        ingestion.require_all_files(context)
        _content(context)  # so that a failure to build leaves no folder
        out.mkdir(parents=True, exist_ok=True)
        with naming_a_full_disk(out), tempfile.TemporaryDirectory(dir=out, prefix=".") as draft:
            _WRITERS[format](context, Path(draft))
            return [file.replace(out / file.name) for file in sorted(Path(draft).iterdir())]


def _content(context: RunContext) -> dict[str, Artifact]:
    found = item_content(context).items()
    return {name: part.artifact for name, part in found if part.artifact.has_table("features")}


def _vectors(context: RunContext) -> dict[str, pl.DataFrame]:
    return {name: part.read("features") for name, part in _content(context).items()}


def _mmrec(context: RunContext, folder: Path) -> None:
    rows = ingestion.interactions(context).artifact.read("interactions")
    write_mmrec(folder, context.name, rows, _vectors(context))


def _recbole(context: RunContext, folder: Path) -> None:
    """RecBole looks for files that are named after their folder."""
    rows = ingestion.interactions(context).artifact.read("interactions")
    items = ingestion.items(context).artifact.read("items")
    write_recbole(folder, folder.resolve().parent.name, rows, items, _vectors(context))


def _whole(context: RunContext, folder: Path) -> None:
    source, raw = ingestion.admitted_source(context), ingestion.raw_data(context).artifact
    _rows(context).write_parquet(folder / exported.TABLES["interactions"])
    _items(context, folder / exported.IMAGES).write_parquet(folder / exported.TABLES["items"])
    if raw.has_table("friends"):
        raw.read("friends").write_parquet(folder / exported.TABLES["friends"])
    for name in ("interactions", "events"):
        table = ingestion.interactions(context).artifact.read(name)
        table.write_parquet(folder / f"{name}.parquet")
    content = _content(context)
    for name in context.settings("item_content", ContentSettings).without:
        if name in context.dataset.vectors or f"{name}_vectors" in source.files:
            content[name] = features(context, name).artifact
    for name, part in content.items():
        part.read("features", "item_id", "vector").write_parquet(
            exported.vectors_file(folder, name)
        )
    # Review vectors are of this split's training rows, and would leak under any other.
    records = {name: FeaturesRecord.of(part) for name, part in content.items()}
    manifest = exported.Manifest(
        is_dump=source.is_dump,
        lists_unsold_items=source.lists_unsold_items,
        events=context.dataset.events,
        settings=portable(context.own_settings),
        vectors=[name for name, one in records.items() if one.encoder or one.came_with_data],
    )
    (folder / exported.MANIFEST).write_text(manifest.model_dump_json(indent=2), "utf-8")


def _rows(context: RunContext) -> pl.DataFrame:
    """Before the k-core and the split, with their reviews and any live events."""
    raw, live = ingestion.raw_data(context).artifact, LiveStore(context.lake, context.name)
    rows = raw.read("interactions")
    if RawRecord.of(raw).has_text:
        places = pl.int_range(len(rows), eager=True)
        rows = rows.with_columns(text=ingestion.admitted_source(context).texts(places))
    events = live.events(live.last_event(context.started_at))
    return with_live_events(rows, events, context.dataset.events)


def _items(context: RunContext, images: Path) -> pl.DataFrame:
    """The catalogue as it is on offer, and the listed items outside it. Copies their images."""
    items, listed = ingestion.items(context).artifact, ingestion.raw_data(context).artifact
    copies = {
        item: _copied(paths, images, context.lake) for item, paths in image_files(context).items()
    }
    table = items.read("items").drop("has_interactions")
    names = pl.Series([copies.get(item) for item in table["item_id"]], dtype=pl.List(pl.String))
    urls = pl.col("image").list.filter(pl.element().str.contains("://")).fill_null([])
    table = table.with_columns(
        available=pl.col("item_id").is_in(items.read("offered").to_series().implode()),
        image=pl.coalesce(pl.concat_list(pl.lit(names), urls), "image"),
    )
    others = listed.read("items").join(table, "item_id", "anti", maintain_order="left")
    return pl.concat([table, others], how="diagonal")


def _copied(paths: list[Path], folder: Path, lake: Lake) -> list[str]:
    """Named by their content, since an id may be no file name."""
    folder.mkdir(exist_ok=True)
    return [shutil.copyfile(p, folder / f"{content_of(p, lake)}{p.suffix}").name for p in paths]


_WRITERS: dict[str, Callable[[RunContext, Path], None]] = {
    "parquet": _whole,
    "mmrec": _mmrec,
    "recbole": _recbole,
}
