"""Each modality's graph of nearest items."""

from collections.abc import Callable, Mapping
from pathlib import Path

import polars as pl

from winnowrec.assets.cache.code_digest import code_digest
from winnowrec.assets.cache.context import Result, RunContext, stage
from winnowrec.assets.cache.settings import ContentSettings, GraphSettings
from winnowrec.data_lake.errors import unknown
from winnowrec.data_lake.prepare.noise import Noise
from winnowrec.data_lake.records.stage_records import FeaturesRecord
from winnowrec.data_lake.storage.files import digest
from winnowrec.data_lake.storage.store import Counts

from .extractors import neighbour_edges
from .modalities import features, modality_names
from .noisy_inputs import noisy_features


def code() -> str:
    own = code_digest(
        __name__, *(f"winnowrec.models.neighbours.{name}" for name in ("nearest_items", "twins"))
    )
    return digest([own, code_digest(neighbour_edges.__module__)])


def item_content(
    context: RunContext, noise: Noise | None = None, reviews: Callable[[], Result] | None = None
) -> dict[str, Result]:
    """The features of each modality that models are to read.

    `reviews` makes that modality's from other rows than the dataset's own training rows.
    """

    def read(modality: str) -> Result:
        if modality == "review" and reviews and modality not in context.dataset.vectors:
            return reviews()
        return noisy_features(context, modality, noise) if noise else features(context, modality)

    without = context.settings("item_content", ContentSettings).without
    names = modality_names(context)
    for name in sorted(set(without).difference(names)):
        raise unknown("modality", name, names, "It is in the setting `without`.")
    return {modality: read(modality) for modality in names if modality not in without}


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
def _item_graph(context: RunContext, modality: str, content: Result) -> Result:
    settings = context.settings("item_graphs", GraphSettings)

    def build(folder: Path) -> Counts:
        ids, vectors = content.artifact.read("features", "item_id", "vector")
        matrix = vectors.to_numpy(writable=True)
        edges, recall = neighbour_edges(ids, matrix, settings, context.device)
        table = edges.with_columns(modality=pl.lit(modality))
        table.write_parquet(folder / "item_neighbours.parquet")
        if recall is None:
            return {"edges": len(edges)}
        context.log(f"The {modality} graph is approximate, with a recall of {recall:.3f}")
        return {"edges": len(edges), "recall": recall}

    key = [content.artifact.table_digest("features"), settings, code()]
    result = context.cached(f"item_graphs/{modality}", key, build)
    return context.offer(result, [content], {"item_graphs": GraphSettings})
