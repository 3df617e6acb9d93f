"""The ingest assets."""

from winnowrec.assets.cache.metadata import stage_asset

from . import images, ingestion

ASSETS = [
    stage_asset(
        "raw_data",
        ingestion.raw_data,
        "interactions",
        description="The dataset's files in one shape, less any that the data gate has set aside. "
        "A row is one review or event, as the source has it.",
        code_version=ingestion.code("raw_data"),
        kinds={"polars"},
    ),
    stage_asset(
        "interactions",
        ingestion.interactions,
        "interactions",
        {"disjoint_splits": "No user and item pair is in two rows."},
        description="A row is one user's events on one item, summed up, with its split.",
        deps=["raw_data"],
        code_version=ingestion.code("interactions"),
        kinds={"polars"},
    ),
    stage_asset(
        "items",
        ingestion.items,
        "items",
        description="A row is one item, with its title, description, brand and categories.",
        deps=["raw_data", "interactions"],
        code_version=ingestion.code("items"),
        kinds={"polars"},
    ),
    stage_asset(
        "item_images",
        images.item_images,
        description="A row is one item with the digest of one of its images, or null for none.",
        deps=["items"],
        code_version=images.code(),
        kinds={"polars"},
    ),
]
