"""Unpack a zip or tar archive into the lake, once for each content."""

import json
import shutil
import tarfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO
from zipfile import ZipFile

from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.sources.limits import MOST_ARCHIVED_FILES, require_expansion_within_limit
from winnowrec.data_lake.storage.files import digest, folder_digests, read_cache, write_atomically
from winnowrec.data_lake.storage.store import Lake

from .blocks import content_of, kind_of, reading

_TARS = (".tar", ".tgz")
_ENCRYPTED = 1
_SEAL = ".whole"
_LONGEST_PADDING = 16 << 20

Member = tuple[PurePosixPath, int, IO[bytes] | None]
"""A name, a size, and the content unless it is a link or a folder."""


def is_archive(path: Path) -> bool:
    return kind_of(path) in (".zip", *_TARS) and path.is_file()


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def unpacked(archive: Path, lake: Lake) -> Path:
    """Only plain files are written, and none outside the folder that is returned."""
    content = content_of(archive, lake)
    with lake.lock(content):
        folder = lake.folder("unpacked") / content
        if read_cache(folder / _SEAL) != _seal(folder):
            with lake.drafting(content) as draft:
                with reading(archive):
                    _write(archive, draft)
                write_atomically(draft / _SEAL, json.dumps(_seal(draft)))
                shutil.rmtree(folder, ignore_errors=True)
                draft.rename(folder)
    return folder


def _seal(folder: Path) -> str:
    """A damaged copy would pass for new data."""
    return digest({name: each for name, each in folder_digests(folder).items() if name != _SEAL})


def _write(archive: Path, folder: Path) -> None:
    total = 0
    for count, (name, size, content) in enumerate(_members(archive), 1):
        require_expansion_within_limit(archive, total := total + size)
        if count > MOST_ARCHIVED_FILES:
            raise InputError(
                f"{archive} has over {MOST_ARCHIVED_FILES:,} files. Unpack it yourself."
            )
        if name.is_absolute() or ".." in name.parts:
            raise InputError(f"{archive} names a path outside itself: {str(name)[:100]!r}.")
        if content and not any(map(is_hidden, name.parts)):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with (folder / name).open("wb") as file:
                shutil.copyfileobj(content, file)


def _members(archive: Path) -> Iterator[Member]:
    """A tar inside a zip, as Yelp has it, is read straight through."""
    if kind_of(archive) in _TARS:
        with archive.open("rb") as file:
            yield from _tar_members(file, PurePosixPath())
        return
    with ZipFile(archive) as zipped:
        for entry in (entry for entry in zipped.infolist() if not entry.is_dir()):
            if entry.flag_bits & _ENCRYPTED:
                raise InputError(f"{archive} needs a password. Unpack it yourself.")
            name = PurePosixPath(entry.filename)
            with zipped.open(entry) as content:
                if kind_of(Path(name)) in _TARS and not any(map(is_hidden, name.parts)):
                    yield from _tar_members(content, name.parent)
                else:
                    yield name, entry.file_size, content


def _tar_members(file: IO[bytes], folder: PurePosixPath) -> Iterator[Member]:
    """tarfile ends in silence at a header that is missing, cut or damaged, so the end is checked.

    A tar ends with two blocks of zeros, and tarfile stops at the first. Reading on also makes the
    decompressor verify its checksum.
    """
    # By content, since Yelp's `.tar` is compressed and a browser may decompress a `.tgz`.
    with tarfile.open(fileobj=file, mode="r:*") as tar:
        for entry in tar:
            content = tar.extractfile(entry) if entry.isfile() else None
            yield folder / entry.name, max(entry.size, tarfile.BLOCKSIZE), content
        padding = tar.fileobj.read(_LONGEST_PADDING)
    if len(padding) < tarfile.BLOCKSIZE:
        raise EOFError
    if padding.strip(b"\0"):
        raise tarfile.ReadError("it has a damaged header, or more data after its end")
