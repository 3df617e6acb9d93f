"""What the lake holds of a working folder's remote shop."""

from winnowrec.data_lake.records.datasets import DatasetsFile
from winnowrec.data_lake.storage.store import Lake


def mirror(folder):
    return DatasetsFile(folder).get("shop").mirrors(folder)["interactions"]


def updated(folder):
    """The files of interactions, as the next run would find them."""
    return DatasetsFile(folder).get("shop").source(folder, Lake.of(folder)).tables["interactions"]


def inodes(files):
    return {name: path.stat().st_ino for name, path in files.items()}


def mirror_count(folder):
    return len(list(Lake.of(folder).root.glob("mirrors/*")))
