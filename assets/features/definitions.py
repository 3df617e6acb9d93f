"""The feature assets: one for each modality, and the graphs of neighbours."""

from typing import Any

import dagster as dg

from winnowrec.assets.cache.metadata import (
    Materialization,
    materialized,
    outcome,
    preview,
    stage_asset,
)
from winnowrec.assets.cache.resource import Pipeline

from . import content_graphs, modalities, user_graph

_CHECKS = {
    "finite": "No vector holds NaN or infinity.",
    "aligned_with_items": "Row n of what models read is item n's own vector, reduced.",
}


def _feature_asset(modality: str, deps: list[str], kind: str, source: str) -> dg.AssetsDefinition:
    return stage_asset(
        f"{modality}_features",
        modalities.MODALITIES[modality],
        checks=_CHECKS,
        description=f"A row is one item's vector from its {source}. An item with none has no row.",
        deps=["items", *deps],
        code_version=modalities.code(modality),
        kinds={kind},
    )


@dg.asset(deps=["items"], code_version=modalities.code(modalities.GIVEN), kinds={"numpy"})
def given_features(context: dg.AssetExecutionContext, pipeline: Pipeline) -> Materialization:
    """A row is one item's vector from a file of your own, in the modality that you named."""
    run_context = pipeline.run_context(context)
    results = modalities.given_features(run_context)
    metadata = {name: result.artifact.facts for name, result in results.items()}
    return outcome(run_context, "given_features", results.values(), {"modalities": metadata})


ASSETS = [
    _feature_asset("text", ["raw_data"], "huggingface", "title, brand, categories and description"),
    _feature_asset("review", ["raw_data", "interactions"], "pytorch", "training reviews"),
    _feature_asset("image", ["raw_data", "item_images"], "pytorch", "images"),
    _feature_asset("category", [], "numpy", "categories"),
    given_features,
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


user_neighbours = stage_asset(
    "user_neighbours",
    user_graph.user_neighbours,
    "user_neighbours",
    description="A row is one of a user's most alike users, by Pearson's r over training ratings.",
    deps=["raw_data", "interactions"],
    code_version=user_graph.code(),
    kinds={"scipy"},
)
GRAPHS = [item_graphs, user_neighbours]
