"""The feature assets: one for each modality."""

import dagster as dg
import numpy as np
import polars as pl

from winnowrec.data_lake.store import Artifact
from winnowrec.models.features import REDUCED_FILE

from .reporting import Materialization, blocking_check, check_result, materialized
from .resources import Pipeline
from .stages import features, ingest


def _feature_asset(modality: str, deps: list[str], kind: str, source: str) -> dg.AssetsDefinition:
    name = f"{modality}_features"

    @dg.asset(
        name=name,
        description=f"A row is one item's vector from {source}. An item without any has no row.",
        deps=deps,
        code_version=features.code(modality),
        kinds={kind},
        check_specs=[
            blocking_check(name, "finite", "No vector holds NaN or infinity."),
            blocking_check(name, "aligned_with_items", "Row n of what models read is item n's."),
        ],
    )
    def asset(context: dg.AssetExecutionContext, pipeline: Pipeline) -> Materialization:
        chain = pipeline.chain(context)
        result = features.MODALITIES[modality](chain)
        checks = feature_checks(
            result.artifact, ingest.items(chain).artifact.read("ids").to_series()
        )
        return materialized(chain, name, [result], result.artifact.facts, checks)

    return asset


def feature_checks(artifact: Artifact, item_ids: pl.Series) -> list[dg.AssetCheckResult]:
    not_finite = misplaced = 0
    if artifact.facts["present"]:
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
    _feature_asset("image", ["item_images"], "pytorch", "its picture, by a pretrained ResNet"),
    _feature_asset("category", ["items"], "numpy", "its categories, multi-hot"),
]
