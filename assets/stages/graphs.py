"""Each modality's graph of nearest items."""

from pathlib import Path

import polars as pl

from winnowrec.data_lake.store import Facts

from .chain import Chain, Result, stage
from .code import code_digest
from .features import MODALITIES
from .settings import GraphSettings


def code() -> str:
    return code_digest(__name__, "winnowrec.models.graphs")


@stage
def item_graphs(chain: Chain) -> dict[str, Result]:
    """By modality, for those in which the dataset has items that differ."""
    features = {modality: extract(chain) for modality, extract in MODALITIES.items()}
    return {
        modality: _item_graph(chain, modality, result)
        for modality, result in features.items()
        if result.artifact.facts["varies"]
    }


def _item_graph(chain: Chain, modality: str, features: Result) -> Result:
    settings = chain.settings("item_graphs", GraphSettings)

    def build(folder: Path) -> Facts:
        from winnowrec.models.device import pick_device
        from winnowrec.models.graphs import nearest_neighbours

        ids, vectors = features.artifact.read("features", "item_id", "vector")
        graph = nearest_neighbours(vectors.to_torch().to(pick_device()), settings.neighbours)
        edges = pl.DataFrame(
            {
                "item_id": ids.gather(graph.rows.numpy(force=True)),
                "rank": graph.places.numpy(force=True) + 1,
                "neighbour_id": ids.gather(graph.columns.numpy(force=True)),
                "similarity": graph.values.clamp(max=1).numpy(force=True),
            }
        )
        edges.with_columns(modality=pl.lit(modality)).write_parquet(
            folder / "item_neighbours.parquet"
        )
        return {"edges": len(edges)}

    key = [features.artifact.table_digest("features"), settings, code()]
    result = chain.cached(f"item_graphs/{modality}", key, build)
    return chain.offer(result, [features], {"item_graphs": GraphSettings})
