"""The files of your own vectors, each of which is a modality."""

from pathlib import Path

import polars as pl

from winnowrec.assets.cache.context import Result, RunContext, stage
from winnowrec.data_lake.sources.formats.blocks import content_of
from winnowrec.data_lake.sources.raw import Vectors
from winnowrec.data_lake.sources.vectors import aligned, files_of
from winnowrec.data_lake.storage.store import Counts

from . import ingestion


def read_vectors(context: RunContext, modality: str) -> Vectors:
    """A row for each item."""
    path = context.dataset.vector_files(context.folder)[modality]
    return aligned(path, ingestion.items(context).artifact.read("ids").to_series(), str(path))


@stage
def vector_contents(context: RunContext) -> dict[str, list[str]]:
    """The digests of each modality's files."""
    paths = context.dataset.vector_files(context.folder)
    return {
        name: [content_of(file, context.lake) for file in files_of(path)]
        for name, path in paths.items()
    }


@stage
def given_vectors(context: RunContext) -> Result:
    """What rests on this is out of date once a file of vectors comes, goes or changes."""
    contents = vector_contents(context)

    def build(folder: Path) -> Counts:
        schema = pl.Schema({"modality": pl.String(), "contents": pl.List(pl.String)})
        table = pl.DataFrame(list(contents.items()), schema, orient="row")
        table.write_parquet(folder / "vector_files.parquet")
        return {}

    return context.offer(context.cached("given_vectors", [contents], build), [], {})
