"""A dataset's current split and features, as an MMRec folder."""

import tempfile
from pathlib import Path

from winnowrec.assets.cache.context import RunContext
from winnowrec.assets.ingest import ingestion
from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.prepare.export import write_mmrec

from .content_graphs import item_content


def export(context: RunContext, out: Path) -> list[Path]:
    """Builds whatever is missing. No file appears before all are written."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} is there already. Name a new or empty folder.")
    with context.lake.in_use():
        ingestion.require_all_files(context)
        rows = ingestion.interactions(context).artifact.read("interactions")
        features = {
            modality: part.artifact.read("features")
            for modality, part in item_content(context).items()
            if part.artifact.has_table("features")
        }
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out, prefix=".") as draft:
        write_mmrec(Path(draft), context.name, rows, features)
        return [file.replace(out / file.name) for file in sorted(Path(draft).iterdir())]
