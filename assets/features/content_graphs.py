"""Each modality's graph of nearest items."""

from collections.abc import Callable, Mapping
from pathlib import Path

import polars as pl

from winnowrec.assets.cache.code_digest import code_digest
from winnowrec.assets.cache.context import Result, RunContext, stage
from winnowrec.assets.cache.settings import ContentSettings, GraphSettings
from winnowrec.data_lake.prepare.noise import Noise
from winnowrec.data_lake.records.stage_records import FeaturesRecord
from winnowrec.data_lake.storage.store import Counts

from .modalities import MODALITIES
from .noisy_inputs import noisy_features


def code() -> str:
    return code_digest(__name__, "winnowrec.models.neighbours.nearest_items")


def item_content(
    context: RunContext, noise: Noise | None = None, reviews: Callable[[], Result] | None = None
) -> dict[str, Result]:
    """The features of each modality that models are to read.

    `reviews` makes that modality's from other rows than the dataset's own training rows.
    """

    def features(modality: str) -> Result:
        if modality == "review" and reviews:
            return reviews()
        return noisy_features(context, modality, noise) if noise else MODALITIES[modality](context)

    without = context.settings("item_content", ContentSettings).without
    return {modality: features(modality) for modality in MODALITIES if modality not in without}


def item_graphs(context: RunContext, noise: Noise | None = None) -> dict[str, Result]:
    return graphs_of(context, item_content(context, noise))


def graphs_of(context: RunContext, content: Mapping[str, Result]) -> dict[str, Result]:
    """By modality, for those in which the dataset has items that differ."""
    return {
        modality: _item_graph(context, modality, result)
        for modality, result in content.items()
        if FeaturesRecord.of(result.artifact).varies
    }


@stage
def _item_graph(context: RunContext, modality: str, features: Result) -> Result:
    settings = context.settings("item_graphs", GraphSettings)

    def build(folder: Path) -> Counts:
        from winnowrec.models.device import computing, pick_device
        from winnowrec.models.neighbours.nearest_items import (
            approximate_neighbours,
            nearest_neighbours,
        )

        ids, vectors = features.artifact.read("features", "item_id", "vector")
        device = pick_device(context.device)
        k, counts = min(settings.neighbours, len(ids)), {}
        if device.type == "cpu" and len(ids) > settings.most_exact_items:
            graph, counts["recall"] = approximate_neighbours(vectors.to_torch(), k)
            context.log(
                f"The {modality} graph is approximate, with a recall of {counts['recall']:.3f}"
            )
        else:
            with computing():
                graph = nearest_neighbours(vectors.to_torch().to(device), k)
        edges = pl.select(
            item_id=ids.gather(graph.rows.numpy(force=True)),
            rank=graph.places.numpy(force=True) + 1,
            neighbour_id=ids.gather(graph.columns.numpy(force=True)),
            similarity=graph.values.clamp(max=1).numpy(force=True),
            modality=pl.lit(modality),
        )
        edges.write_parquet(folder / "item_neighbours.parquet")
        return {"edges": len(edges), **counts}

    key = [features.artifact.table_digest("features"), settings, code()]
    result = context.cached(f"item_graphs/{modality}", key, build)
    return context.offer(result, [features], {"item_graphs": GraphSettings})
