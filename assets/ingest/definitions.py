"""The ingest assets."""

import dagster as dg
import polars as pl

from winnowrec.assets.cache.metadata import (
    Materialization,
    blocking_check,
    check_result,
    materialized,
    preview,
)
from winnowrec.assets.cache.resource import Pipeline

from . import images, ingestion


@dg.asset(code_version=ingestion.code("raw_data"), kinds={"polars"})
def raw_data(context: dg.AssetExecutionContext, pipeline: Pipeline) -> Materialization:
    """The dataset's files in one shape. A row is one review or event, as the source has it."""
    run_context = pipeline.run_context(context)
    result = ingestion.raw_data(run_context)
    metadata = result.artifact.facts | {"preview": preview(result.artifact.scan("interactions"))}
    return materialized(run_context, "raw_data", [result], metadata)


@dg.asset(
    deps=[raw_data],
    code_version=ingestion.code("interactions"),
    kinds={"polars"},
    check_specs=[
        blocking_check("interactions", "disjoint_splits", "No user and item pair is in two rows.")
    ],
)
def interactions(context: dg.AssetExecutionContext, pipeline: Pipeline) -> Materialization:
    """A row is one user's latest interaction with one item, within the k-core, with its split."""
    run_context = pipeline.run_context(context)
    result = ingestion.interactions(run_context)
    rows = result.artifact.scan("interactions")
    metadata = result.artifact.facts | {"preview": preview(rows)}
    return materialized(run_context, "interactions", [result], metadata, [disjoint_splits(rows)])


def disjoint_splits(rows: pl.LazyFrame) -> dg.AssetCheckResult:
    repeated = rows.group_by("user_id", "item_id").len().filter(pl.col("len") > 1)
    return check_result("disjoint_splits", len(repeated.collect()))


@dg.asset(deps=[raw_data, interactions], code_version=ingestion.code("items"), kinds={"polars"})
def items(context: dg.AssetExecutionContext, pipeline: Pipeline) -> Materialization:
    """A row is one item of the catalogue, with its title, description, brand and categories."""
    run_context = pipeline.run_context(context)
    result = ingestion.items(run_context)
    metadata = result.artifact.facts | {"preview": preview(result.artifact.scan("items"))}
    return materialized(run_context, "items", [result], metadata)


@dg.asset(deps=[items], code_version=images.code(), kinds={"polars"})
def item_images(context: dg.AssetExecutionContext, pipeline: Pipeline) -> Materialization:
    """A row is one item with the digest of one of its images, or null where it has none."""
    run_context = pipeline.run_context(context)
    result = images.item_images(run_context)
    return materialized(run_context, "item_images", [result], result.artifact.facts)


ASSETS = [raw_data, interactions, items, item_images]
