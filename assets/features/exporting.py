"""A dataset's current split and features, as an MMRec folder."""

import tempfile
from pathlib import Path

from winnowrec.assets.cache.context import Chain
from winnowrec.assets.ingest import ingestion
from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.prepare.export import write_mmrec

from .content_graphs import item_content


def export(chain: Chain, out: Path) -> list[Path]:
    """Builds whatever is missing. No file appears before all are written."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} is there already. Name a new or empty folder.")
    with chain.lake.in_use():
        ingestion.require_all_files(chain)
        rows = ingestion.interactions(chain).artifact.read("interactions")
        features = {
            modality: part.artifact.read("features")
            for modality, part in item_content(chain).items()
            if part.artifact.has_table("features")
        }
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out, prefix=".") as draft:
        write_mmrec(Path(draft), chain.name, rows, features)
        return [file.replace(out / file.name) for file in sorted(Path(draft).iterdir())]
