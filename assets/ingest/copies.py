"""The copies that `add` makes of what is not a local file: frames, and remote tables."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.names import checked_name
from winnowrec.data_lake.records.datasets import Dataset, DatasetsFile
from winnowrec.data_lake.sources.shop import frames

_FRAMES = "frames"
_STORED_FRAME = re.compile(r"(interactions|orders|items)-[0-9a-f]{32}\.parquet")


@contextmanager
def frames_as_files(base: Path, name: str, places: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Afterwards, the dataset's frames that datasets.toml does not name are deleted."""
    folder = base / _FRAMES / checked_name(name)
    try:
        yield {
            role: frames.store(place, folder, role) if isinstance(place, frames.Frame) else place
            for role, place in places.items()
        }
    finally:
        stored = [path for path in folder.glob("*") if _STORED_FRAME.fullmatch(path.name)]
        for path in stored:
            if not DatasetsFile(base).mentions(path.name):
                path.unlink()
        with suppress(OSError):  # unless they are empty
            folder.rmdir()
            folder.parent.rmdir()


@contextmanager
def dropping_unused_mirrors(base: Path, *datasets: Dataset | None) -> Iterator[None]:
    """Of a dataset that is replaced, or of one that is refused."""
    try:
        yield
    finally:
        own = [mirror for one in datasets if one for mirror in one.mirrors(base).values()]
        with suppress(InputError):  # another dataset's block is broken, and may need them
            for mirror in own:
                if mirror.folder not in DatasetsFile(base).mirror_folders():
                    mirror.remove()
