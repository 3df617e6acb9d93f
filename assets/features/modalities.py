"""The four modalities. Extractors are imported only when needed: they take seconds to load."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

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
from winnowrec.assets.ingest.images import image_files, item_images
from winnowrec.data_lake.prepare.catalogue import item_texts
from winnowrec.data_lake.prepare.id_index import IdIndex
from winnowrec.data_lake.records.stage_records import FeaturesRecord, RawRecord
from winnowrec.data_lake.storage.files import digest
from winnowrec.data_lake.storage.store import Counts
from winnowrec.models.features import REDUCED_FILE, Vectors
from winnowrec.models.features.category import multi_hot

from .encoding import EXTRACTORS, Extract, encoded, nothing
from .review_texts import training_reviews

_ROUNDING = 0.01


def code(modality: str) -> str:
    own = code_digest(__name__, f"{EXTRACTORS}.{modality}", f"{EXTRACTORS}.reduction")
    return digest([own, code_digest(encoded.__module__)])


@stage
def text_features(context: RunContext) -> Result:
    settings, items = context.settings("text_features", TextSettings), ingestion.items(context)
    if given := _ready_made(context, "text"):
        return given
    texts = item_texts(items.artifact.read("items")).to_list()
    contents = [[digest(text)] if text else [] for text in texts]
    by_content = {listed[0]: text for listed, text in zip(contents, texts, strict=True) if listed}
    key, extract = encoded(context, "text", settings.text_encoder, contents, by_content)
    return _current(context, "text", [items], key, extract)


@stage
def image_features(context: RunContext) -> Result:
    settings, images = context.settings("image_features", ImageSettings), item_images(context)
    if given := _ready_made(context, "image"):
        return given
    by_item = images.artifact.read("pictures").group_by("item_id", maintain_order=True)
    item_ids, listed = by_item.agg(pl.col("content").drop_nulls())
    contents, files = listed.to_list(), image_files(context)
    by_content: dict[str, Path] = {}
    for item_id, digests in zip(item_ids, contents, strict=True):
        by_content.update(zip(digests, files.get(item_id, []), strict=True))
    key, extract = encoded(context, "image", settings.image_encoder, contents, by_content)
    return _current(context, "image", [images], key, extract)


@stage
def review_features(context: RunContext, noisy_rows: Result | None = None) -> Result:
    settings = context.settings("review_features", ReviewSettings)
    rows, items = training_reviews(context, noisy_rows), ingestion.items(context)

    def extract() -> tuple[Vectors, Counts]:
        ids = IdIndex(items.artifact.read("ids").to_series())
        reviews = rows.artifact.read("training_reviews").filter(ids.has("item_id"))
        if reviews.is_empty():
            return nothing(len(ids)), {}
        from winnowrec.models.features.review import review_vectors

        context.log(f"Fitting doc2vec to {len(reviews):,} training reviews")
        documents = reviews.select(ids.indices(reviews["item_id"]), "text").rows()
        shape = len(ids), settings.review_width
        vectors = review_vectors(documents, *shape, settings.review_epochs, settings.review_seed)
        return vectors, {"training_reviews": len(reviews)}

    key = [settings, rows.artifact.table_digest("training_reviews")]
    inputs = [rows.only("training_reviews"), items.only("ids")]
    return _current(context, "review", inputs, key, extract)


@stage
def category_features(context: RunContext) -> Result:
    settings = context.settings("category_features", CategorySettings)
    items = ingestion.items(context)
    categories = items.artifact.read("items", "categories").to_series().to_list()

    def extract() -> tuple[Vectors, Counts]:
        vectors, vocabulary = multi_hot(categories, settings.most_categories)
        return vectors, {"columns": vocabulary}

    return _current(context, "category", [items], [settings, categories], extract)


MODALITIES: dict[str, Callable[[RunContext], Result]] = {
    "text": text_features,
    "review": review_features,
    "image": image_features,
    "category": category_features,
}


def _current(
    context: RunContext, modality: str, inputs: list[Result], key: list[Any], extract: Extract
) -> Result:
    result = stored(context, modality, key, extract)
    return context.offer(result, inputs, {result.name: STAGE_SETTINGS[result.name]})


def stored(context: RunContext, modality: str, key: list[Any], extract: Extract) -> Result:
    """`features` has the items that have this content; `REDUCED_FILE` has a row for every item."""
    name, items = f"{modality}_features", ingestion.items(context).artifact
    settings = context.settings(name, FeatureSettings)

    def build(folder: Path) -> FeaturesRecord:
        vectors, counts = extract()
        present = np.asarray(vectors.any(axis=1))
        varies = False
        if present.any():
            from winnowrec.models.features.reduction import reduction

            require_no_faults(name, finite=int((~np.isfinite(vectors).all(axis=1)).sum()))
            table = items.read("ids").with_columns(modality=pl.lit(modality), vector=vectors)
            table.filter(present).write_parquet(folder / "features.parquet", compression="lz4")
            reduce = reduction(vectors[present], settings.feature_width)
            narrow = _spread(reduce(vectors[present]), present)
            np.save(folder / REDUCED_FILE, narrow)
            misplaced = _misplaced(folder, IdIndex(table["item_id"]), reduce)
            require_no_faults(name, finite=0, aligned_with_items=misplaced)
            varies = bool(narrow.any())
        counts |= {"present": int(present.sum()), "missing": int((~present).sum())}
        return FeaturesRecord(width=vectors.shape[1], varies=varies, **counts)

    whole_key = [key, items.table_digest("ids"), settings.feature_width, code(modality)]
    return context.cached(name, whole_key, build)


def _spread(rows: Vectors, present: NDArray[np.bool_]) -> Vectors:
    spread = nothing(len(present), rows.shape[1])
    spread[present] = rows
    return spread


def _misplaced(folder: Path, items: IdIndex, reduce: Callable[[Vectors], Vectors]) -> int:
    """How many rows of what models read are not the reduction of their item's stored vector."""
    table = pl.read_parquet(folder / "features.parquet", glob=False, hive_partitioning=False)
    read = np.load(folder / REDUCED_FILE)
    if len(read) != len(items):
        return len(items)
    read[items.indices(table["item_id"])] -= reduce(table["vector"].to_numpy(writable=True))
    return len(read) - int((np.abs(read) < _ROUNDING).all(axis=1).sum())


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
