"""The files of a table that is given as a file, a folder or a pattern."""

import glob
from pathlib import Path, PurePath

from winnowrec.data_lake.errors import InputError

from .file_order import in_order
from .formats.blocks import kind_of
from .formats.table_file import JSON_KINDS

# Not a writer's temporary names, such as .part and .tmp, nor its markers, such as _SUCCESS.
_TABLE_KINDS = (
    ".csv",
    ".tsv",
    ".txt",
    ".dat",
    ".data",
    ".parquet",
    ".pq",
    ".xlsx",
    ".xls",
    ".zip",
    *JSON_KINDS,
)
_UNFINISHED_KINDS = (".part", ".partial", ".tmp", ".filepart", ".crdownload")


def table_files(base: Path, place: str) -> dict[str, Path]:
    """By a name that tells them apart, oldest first."""
    path = base / Path(place).expanduser()
    if path.is_file():
        return {path.name: path}
    if path.is_dir():
        root, found = path, [file for file in path.rglob("*") if is_table(file)]
    else:
        root = next(folder for folder in path.parents if folder.is_dir())
        found = list(root.glob(str(path.relative_to(root)))) if glob.has_magic(place) else []
    found = [file for file in found if file.is_file() and is_finished(file.relative_to(root))]
    named = {file.relative_to(root).as_posix(): file for file in found}
    if not named:
        raise InputError(
            f"There is no file at {path}. Check the path, and give it to `winnowrec add`."
        )
    return {name: named[name] for name in in_order(named)}


def is_table(file: Path) -> bool:
    return kind_of(file) in _TABLE_KINDS


def is_finished(name: PurePath) -> bool:
    """`name` is a file's path within its feed."""
    is_hidden = any(part.startswith((".", "_", "~$")) for part in name.parts)
    return not is_hidden and name.suffix.lower() not in _UNFINISHED_KINDS
