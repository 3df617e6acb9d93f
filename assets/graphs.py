"""The graph assets."""

from typing import Any

import dagster as dg

from . import features
from .reporting import Materialization, materialized, preview
from .resources import Pipeline
from .stages import graphs, neighbours


@dg.asset(deps=features.ASSETS, code_version=graphs.code(), kinds={"pytorch"})
def item_graphs(context: dg.AssetExecutionContext, pipeline: Pipeline) -> Materialization:
    """A row is one of an item's K nearest other items by cosine, in one modality."""
    chain = pipeline.chain(context)
    results = graphs.item_graphs(chain)
    metadata: dict[str, Any] = {"modalities": list(results)}
    for modality, result in results.items():
        metadata |= {f"{modality}_{name}": value for name, value in result.artifact.facts.items()}
        metadata[f"{modality}_preview"] = preview(result.artifact.scan("item_neighbours"))
    return materialized(chain, "item_graphs", results.values(), metadata)


@dg.asset(deps=["interactions"], code_version=neighbours.code(), kinds={"scipy"})
def user_neighbours(context: dg.AssetExecutionContext, pipeline: Pipeline) -> Materialization:
    """A row is one of a user's most alike other users, by Pearson's r over training ratings."""
    chain = pipeline.chain(context)
    result = neighbours.user_neighbours(chain, None)
    metadata = result.artifact.facts | {"preview": preview(result.artifact.scan("user_neighbours"))}
    return materialized(chain, "user_neighbours", [result], metadata)


ASSETS = [item_graphs, user_neighbours]
