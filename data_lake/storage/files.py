"""Content digests, and writes that a kill cannot leave half done."""

import hashlib
import json
import os
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from winnowrec.data_lake.errors import InputError, naming_a_full_disk

# 128 bits: no accidental collision, and short enough to read in a path.
_DIGEST_LENGTH = 32


def digest(value: object) -> str:
    """Of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:_DIGEST_LENGTH]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:_DIGEST_LENGTH]


def flush(path: Path) -> None:
    """Put a file on disk before a rename makes it visible."""
    with path.open("r+b") as file:  # Windows refuses to flush what is open only for reading
        os.fsync(file.fileno())


def write_atomically(path: Path, content: str | bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        with naming_a_full_disk(path):
            partial.write_bytes(content.encode() if isinstance(content, str) else content)
            flush(partial)
            partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def put_sealed(partial: Path, target: Path) -> None:
    """Move a fetched file into its place, with its digest beside it."""
    flush(partial)
    _seal_of(target).write_text(file_digest(partial))
    partial.replace(target)


def discard_if_damaged(path: Path) -> None:
    """Of what `put_sealed` stored, so that it is fetched again."""
    with suppress(FileNotFoundError):
        if _seal_of(path).read_bytes() != file_digest(path).encode():
            path.unlink()


def _seal_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.digest")


def read_record[Parsed](path: Path, parse: Callable[[bytes], Parsed]) -> Parsed:
    """Of a file that nothing could make again."""
    try:
        return parse(path.read_bytes())
    except ValueError as error:
        raise InputError(
            f"{path} is damaged, and cannot be rebuilt. Restore it from a backup, or delete it "
            "and lose what it recorded."
        ) from error


def read_cache(path: Path) -> Any:
    """Of a JSON file that a run would write again: None if it is missing or damaged."""
    try:
        return from_json(path.read_bytes())
    except FileNotFoundError, ValueError:
        return None


def folder_digests(folder: Path) -> dict[str, str]:
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): file_digest(path) for path in paths}


def point_link(link: Path, target: Path) -> None:
    """In one step, and by a relative path, so that the lake can move."""
    if link.is_dir() and not link.is_symlink():  # copying a lake can turn a link into a folder
        link.rename(link.with_name(f"{link.name}.copied-{uuid.uuid4().hex[:8]}"))
    partial = link.with_name(f".{link.name}.link")
    partial.unlink(missing_ok=True)
    partial.symlink_to(os.path.relpath(target, link.parent))
    partial.replace(link)
