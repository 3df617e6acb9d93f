"""The feature assets: one for each modality, and the graphs of neighbours."""

from typing import Any

import dagster as dg
import numpy as np
import polars as pl

from winnowrec.assets.cache.metadata import (
    Materialization,
    blocking_check,
    check_result,
    materialized,
    preview,
)
from winnowrec.assets.cache.resource import Pipeline
from winnowrec.assets.ingest import ingestion
from winnowrec.data_lake.records.stage_records import FeaturesRecord
from winnowrec.data_lake.storage.store import Artifact
from winnowrec.models.features import REDUCED_FILE

from . import content_graphs, modalities, user_graph


def _feature_asset(modality: str, deps: list[str], kind: str, source: str) -> dg.AssetsDefinition:
    name = f"{modality}_features"

    @dg.asset(
        name=name,
        description=f"A row is one item's vector from {source}. An item without any has no row.",
        deps=deps,
        code_version=modalities.code(modality),
        kinds={kind},
        check_specs=[
            blocking_check(name, "finite", "No vector holds NaN or infinity."),
            blocking_check(name, "aligned_with_items", "Row n of what models read is item n's."),
        ],
    )
    def asset(context: dg.AssetExecutionContext, pipeline: Pipeline) -> Materialization:
        run_context = pipeline.run_context(context)
        result = modalities.MODALITIES[modality](run_context)
        checks = feature_checks(
            result.artifact, ingestion.items(run_context).artifact.read("ids").to_series()
        )
        return materialized(run_context, name, [result], result.artifact.facts, checks)

    return asset


def feature_checks(artifact: Artifact, item_ids: pl.Series) -> list[dg.AssetCheckResult]:
    not_finite = misplaced = 0
    if FeaturesRecord.of(artifact).present:
        ids, vectors = artifact.read("features", "item_id", "vector")
        reduced = np.load(artifact.folder / REDUCED_FILE)
        not_finite = sum(
            int((~np.isfinite(m).all(axis=1)).sum()) for m in (vectors.to_numpy(), reduced)
        )
        present = item_ids.is_in(ids.implode())
        in_order = len(reduced) == len(item_ids) and item_ids.filter(present).equals(ids)
        misplaced = int(reduced[~present.to_numpy()].any(axis=1).sum()) if in_order else len(ids)
    return [check_result("finite", not_finite), check_result("aligned_with_items", misplaced)]


ASSETS = [
    _feature_asset(
        "text", ["items"], "huggingface", "its title, brand, categories and description"
    ),
    _feature_asset(
        "review", ["interactions", "items"], "gensim", "its training reviews, by doc2vec"
    ),
    _feature_asset("image", ["item_images"], "pytorch", "its image, by a pretrained ResNet"),
    _feature_asset("category", ["items"], "numpy", "its categories, multi-hot"),
]


@dg.asset(deps=ASSETS, code_version=content_graphs.code(), kinds={"pytorch"})
def item_graphs(context: dg.AssetExecutionContext, pipeline: Pipeline) -> Materialization:
    """A row is one of an item's K nearest other items by cosine, in one modality."""
    run_context = pipeline.run_context(context)
    results = content_graphs.item_graphs(run_context)
    metadata: dict[str, Any] = {"modalities": list(results)}
    for modality, result in results.items():
        metadata |= {f"{modality}_{name}": value for name, value in result.artifact.facts.items()}
        metadata[f"{modality}_preview"] = preview(result.artifact.scan("item_neighbours"))
    return materialized(run_context, "item_graphs", results.values(), metadata)


@dg.asset(deps=["interactions"], code_version=user_graph.code(), kinds={"scipy"})
def user_neighbours(context: dg.AssetExecutionContext, pipeline: Pipeline) -> Materialization:
    """A row is one of a user's most alike other users, by Pearson's r over training ratings."""
    run_context = pipeline.run_context(context)
    result = user_graph.user_neighbours(run_context, None)
    metadata = result.artifact.facts | {"preview": preview(result.artifact.scan("user_neighbours"))}
    return materialized(run_context, "user_neighbours", [result], metadata)


GRAPHS = [item_graphs, user_neighbours]
