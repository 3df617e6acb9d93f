"""A dataset's current split and features, as an MMRec folder."""

import tempfile
from pathlib import Path

from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.export import write_mmrec

from . import ingest
from .chain import Chain
from .graphs import item_content


def export(chain: Chain, out: Path) -> list[Path]:
    """Builds whatever is missing. No file appears before all are written."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} is there already. Name a new or empty folder.")
    with chain.lake.in_use():
        ingest.require_all_files(chain)
        rows = ingest.interactions(chain).artifact.read("interactions")
        features = {
            modality: part.artifact.read("features")
            for modality, part in item_content(chain).items()
            if part.artifact.has_table("features")
        }
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out, prefix=".") as draft:
        write_mmrec(Path(draft), chain.name, rows, features)
        return [file.replace(out / file.name) for file in sorted(Path(draft).iterdir())]
