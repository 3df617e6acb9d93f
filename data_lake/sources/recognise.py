"""Tell which format a folder or file is in."""

from pathlib import Path

from ..errors import InputError
from .amazon import AmazonSource, json_files
from .mmrec import MMRecSource
from .raw import Source


def recognise(path: Path) -> Source:
    if any(path.glob("*.inter")):
        return MMRecSource(path)
    if json_files(path):
        return AmazonSource(path)
    raise InputError(
        f"{path} holds neither Amazon reviews (.json or .json.gz) nor an MMRec .inter file. "
        "Unpack an archive first; add your own tables with --interactions FILE."
    )
