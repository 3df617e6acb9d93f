"""Each modality's stage: the four that are built in, and your own vectors."""

import math
from collections.abc import Callable
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from winnowrec.assets.cache.checks import require_no_faults
from winnowrec.assets.cache.code_digest import code_digest
from winnowrec.assets.cache.context import Result, RunContext, stage
from winnowrec.assets.cache.settings import (
    STAGE_SETTINGS,
    CategorySettings,
    FeatureSettings,
    ImageSettings,
    ReviewSettings,
    TextSettings,
)
from winnowrec.assets.ingest import ingestion
from winnowrec.assets.ingest.given_vectors import given_vectors, read_vectors, vector_contents
from winnowrec.assets.ingest.images import image_files, item_images
from winnowrec.data_lake.prepare.catalogue import item_texts
from winnowrec.data_lake.prepare.id_index import IdIndex
from winnowrec.data_lake.records.stage_records import FeaturesRecord, RawRecord
from winnowrec.data_lake.storage.files import digest
from winnowrec.data_lake.storage.store import Counts
from winnowrec.models.features import REDUCED_FILE, Vectors

from . import extractors
from .encoding import CachedEncoder
from .extractors import EXTRACTORS
from .review_texts import training_reviews

GIVEN = "given"
"""Stands for any modality that is not built in, in the names of its asset and settings."""
# Writing a row group takes several times its size.
_ROW_GROUP_VALUES = 1 << 23
_ROUNDING = 0.01

Extract = Callable[[], tuple[Vectors, Counts]]


def code(modality: str) -> str:
    extractor = [f"{EXTRACTORS}.{modality}"] if modality in MODALITIES else []
    own = code_digest(__name__, *extractor, f"{EXTRACTORS}.reduction")
    return digest([own, code_digest(extractors.__name__), code_digest(CachedEncoder.__module__)])


@stage
def text_features(context: RunContext) -> Result:
    settings, items = context.settings("text_features", TextSettings), ingestion.items(context)
    if given := _given(context, "text") or _ready_made(context, "text"):
        return given
    table = items.artifact.read("items")
    texts = item_texts(table).to_list()
    digests = {text: digest(text) for text in texts if text}
    encoder = CachedEncoder(context, "text", settings.text_encoder, digests)

    def extract() -> tuple[Vectors, Counts]:
        return extractors.text_vectors(table, encoder), encoder.counts

    key = [list(map(digests.get, texts)), encoder.identity]
    return _current(context, "text", [items], key, extract)


@stage
def image_features(context: RunContext) -> Result:
    settings, images = context.settings("image_features", ImageSettings), item_images(context)
    if given := _given(context, "image") or _ready_made(context, "image"):
        return given
    by_item = images.artifact.read("pictures").group_by("item_id", maintain_order=True)
    item_ids, listed = by_item.agg(pl.col("content").drop_nulls())
    contents, files = listed.to_list(), image_files(context)
    paths = [files.get(item_id, []) for item_id in item_ids]
    digests = dict(zip(chain(*paths), chain(*contents), strict=True))
    encoder = CachedEncoder(context, "image", settings.image_encoder, digests)

    def extract() -> tuple[Vectors, Counts]:
        return extractors.image_vectors(paths, encoder), encoder.counts

    return _current(context, "image", [images], [contents, encoder.identity], extract)


@stage
def review_features(context: RunContext, noisy_rows: Result | None = None) -> Result:
    if given := _given(context, "review"):
        return given
    settings = context.settings("review_features", ReviewSettings)
    rows, items = training_reviews(context, noisy_rows), ingestion.items(context)

    def extract() -> tuple[Vectors, Counts]:
        ids, reviews = items.artifact.read("ids"), rows.artifact.read("training_reviews")
        if count := len(reviews):
            context.log(f"Fitting doc2vec to {count:,} training reviews")
        vectors = extractors.review_vectors(reviews, ids.to_series(), settings)
        return vectors, {"training_reviews": count}

    key = [settings, rows.artifact.table_digest("training_reviews")]
    inputs = [rows.only("training_reviews"), items.only("ids")]
    return _current(context, "review", inputs, key, extract)


@stage
def category_features(context: RunContext) -> Result:
    if given := _given(context, "category"):
        return given
    settings = context.settings("category_features", CategorySettings)
    items = ingestion.items(context)
    table = items.artifact.read("items", "categories")

    def extract() -> tuple[Vectors, Counts]:
        vectors, vocabulary = extractors.category_vectors(table, settings.most_categories)
        return vectors, {"columns": vocabulary}

    return _current(context, "category", [items], [settings, table.rows()], extract)


@stage
def given_features(context: RunContext) -> dict[str, Result]:
    """Of your own vectors, but for those that stand in for a built-in modality."""
    ingestion.items(context)  # its asset's input, whether or not there are any
    names = sorted(context.dataset.vectors.keys() - MODALITIES.keys())
    return {name: result for name in names if (result := _given(context, name))}


MODALITIES: dict[str, Callable[[RunContext], Result]] = {
    "text": text_features,
    "review": review_features,
    "image": image_features,
    "category": category_features,
}


def modality_names(context: RunContext) -> list[str]:
    return list(dict.fromkeys([*MODALITIES, *given_features(context)]))


def features(context: RunContext, modality: str) -> Result:
    built_in = MODALITIES.get(modality)
    return built_in(context) if built_in else given_features(context)[modality]


def scope_of(modality: str) -> str:
    return f"{modality if modality in MODALITIES else GIVEN}_features"


def _current(
    context: RunContext, modality: str, inputs: list[Result], key: list[Any], extract: Extract
) -> Result:
    result, scope = stored(context, modality, key, extract), scope_of(modality)
    return context.offer(result, inputs, {scope: STAGE_SETTINGS[scope]})


def stored(context: RunContext, modality: str, key: list[Any], extract: Extract) -> Result:
    """`features` has the items that have this content; `REDUCED_FILE` has a row for every item."""
    name, items = scope_of(modality), ingestion.items(context).artifact
    settings = context.settings(name, FeatureSettings)

    def build(folder: Path) -> FeaturesRecord:
        vectors, counts = extract()
        present = extractors.has_vector(vectors)
        require_no_faults(name, finite=int((~np.isfinite(vectors).all(axis=1)).sum()))
        narrow = extractors.reduced(vectors, settings.feature_width)
        width = vectors.shape[1]
        if present.any():
            table = items.read("ids").with_columns(modality=pl.lit(modality), vector=vectors)
            table = table if present.all() else table.filter(present)
            size = math.ceil(_ROW_GROUP_VALUES / width)
            table.write_parquet(folder / "features.parquet", compression="lz4", row_group_size=size)
            np.save(folder / REDUCED_FILE, narrow.vectors)
            del table, vectors  # the check reads them again
            misplaced = _misplaced(folder, IdIndex(items.read("ids").to_series()), narrow.reduce)
            require_no_faults(name, finite=0, aligned_with_items=misplaced)
        counts |= {"present": int(present.sum()), "missing": int((~present).sum())}
        return FeaturesRecord(width=width, varies=narrow.varies, **counts)

    whole_key = [key, items.table_digest("ids"), settings.feature_width, code(modality)]
    return context.cached(f"{modality}_features", whole_key, build)


def _misplaced(folder: Path, items: IdIndex, reduce: Callable[[Vectors], Vectors]) -> int:
    """How many rows of what models read are not the reduction of their item's stored vector."""
    table = pl.scan_parquet(folder / "features.parquet", glob=False, hive_partitioning=False)
    read = np.load(folder / REDUCED_FILE)
    if len(read) != len(items):
        return len(items)
    for some in table.collect_batches():
        read[items.indices(some["item_id"])] -= reduce(some["vector"].to_numpy(writable=True))
    return len(read) - int((np.abs(read) < _ROUNDING).all(axis=1).sum())


def _given(context: RunContext, modality: str) -> Result | None:
    """Your own vectors of this name, if there are any."""
    if not (contents := vector_contents(context).get(modality)):
        return None

    def extract() -> tuple[Vectors, Counts]:
        return read_vectors(context, modality), {"came_with_data": True}

    key = [contents, code_digest(read_vectors.__module__, "winnowrec.data_lake.sources.vectors")]
    inputs = [given_vectors(context), ingestion.items(context).only("ids")]
    return _current(context, modality, inputs, key, extract)


def _ready_made(context: RunContext, modality: str) -> Result | None:
    """The vectors that came with the source, if any did."""
    raw, items = ingestion.raw_data(context), ingestion.items(context)
    contents = RawRecord.of(raw.artifact).contents
    if f"{modality}_vectors" not in contents:
        return None

    def extract() -> tuple[Vectors, Counts]:
        item_ids = items.artifact.read("ids").to_series()
        return ingestion.source(context).vectors(modality, item_ids), {"came_with_data": True}

    key = [contents[f"{modality}_vectors"], contents.get("item_ids"), ingestion.code("raw_data")]
    return _current(context, modality, [raw, items], key, extract)
