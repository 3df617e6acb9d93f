"""A dataset's current split and features, as an MMRec folder."""

import tempfile
from pathlib import Path

from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.export import write_mmrec

from . import ingest
from .chain import Chain
from .graphs import item_content


def export(folder: Path, dataset: str, out: Path) -> list[Path]:
    """Builds whatever is missing. No file appears before all are written."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} is there already. Name a new or empty folder.")
    chain = Chain(folder, dataset)
    rows = ingest.interactions(chain).artifact.read("interactions")
    found = {modality: part.artifact for modality, part in item_content(chain).items()}
    features = {
        name: part.read("features") for name, part in found.items() if part.has_table("features")
    }
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out, prefix=".") as draft:
        write_mmrec(Path(draft), dataset, rows, features)
        return [file.replace(out / file.name) for file in sorted(Path(draft).iterdir())]
