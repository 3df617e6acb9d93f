"""The lake's copy of one remote place."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import unquote

from pydantic import BaseModel

from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.sources.feeds import is_finished, table_files
from winnowrec.data_lake.storage.files import (
    digest,
    file_digest,
    flush,
    read_cache,
    write_atomically,
)
from winnowrec.data_lake.storage.known_digests import known_digest
from winnowrec.data_lake.storage.store import Lake

from .listing import Listing, RemoteFile, Selection
from .urls import DATABASES, Url, scheme_fault, scheme_of

FOLDER = "mirrors"


class Stamp(NamedTuple):
    version: str
    changed_at: float | None
    """None if the source does not say, and this version has not been fetched."""


class _Copy(BaseModel):
    version: str
    content: str


class _Record(BaseModel):
    is_one_file: bool
    copies: dict[str, _Copy] = {}


@dataclass(frozen=True)
class Mirror:
    """Only `update` and `stamps` ask the source."""

    url: Url
    query: str | None
    base: Path
    lake: Lake

    @property
    def folder(self) -> Path:
        return self.lake.root / FOLDER / digest([self.url.written, self.query])

    def files(self) -> dict[str, Path]:
        """As of the last update, oldest first."""
        return table_files(self._copies, "**/*")

    def origin(self, name: str) -> str:
        """Where one of its files is from, to tell when two mirrors have the same one."""
        if self.is_one_file():
            return f"{unquote(self.url.written)}{self.query or ''}"
        folder = Selection.of(unquote(self.url.written.partition("?")[0])).folder
        return f"{folder.rstrip('/')}/{name}"

    def exists(self) -> bool:
        return self._record_path.exists()

    def is_one_file(self) -> bool:
        return self._record().is_one_file

    def update(self) -> None:
        """Nothing changes until every new file has arrived."""
        with self.lake.lock(self.folder.name), self.lake.drafting(self.folder.name) as draft:
            record = self.url.reading(lambda: self._fetch(draft))
            self._remove_all_but(record)
            for name in (name for name in record.copies if (draft / name).exists()):
                flush(draft / name)
                (self._copies / name).parent.mkdir(parents=True, exist_ok=True)
                (draft / name).replace(self._copies / name)
            write_atomically(self._record_path, record.model_dump_json())

    def stamps(self) -> dict[str, Stamp]:
        """Of the files as the source has them now. The copy stays as it is."""

        def stamp(name: str, remote: RemoteFile) -> Stamp:
            version = _version(remote) or _fetched(remote, scratch / name).version
            if remote.changed_at is None and name in known and known[name].version == version:
                with suppress(FileNotFoundError):
                    return Stamp(version, (self._copies / name).stat().st_mtime)
            return Stamp(version, remote.changed_at)

        def stamps() -> dict[str, Stamp]:
            with self._listing() as listing:
                return {name: stamp(name, remote) for name, remote in listing.files.items()}

        known, key = self._record().copies, digest([self.folder.name, "stamps"])
        with self.lake.lock(key), self.lake.drafting(key) as scratch:
            return self.url.reading(stamps)

    def remove(self) -> None:
        with self.lake.lock(self.folder.name):
            shutil.rmtree(self.folder, ignore_errors=True)

    def _fetch(self, draft: Path) -> _Record:
        """Leaves in `draft` the files that are to be put in place."""
        known = self._record().copies
        with self._listing() as listing:
            record = _Record(is_one_file=listing.is_one_file)
            for name, remote in listing.files.items():
                old, path = known.get(name), self._copies / name
                if not old or not path.is_file() or known_digest(self.lake, path) != old.content:
                    record.copies[name] = _fetched(remote, draft / name)
                elif old.version == _version(remote):
                    record.copies[name] = old
                elif (new := _fetched(remote, draft / name)).version == old.version:
                    (draft / name).unlink()
                    record.copies[name] = old
                else:
                    record.copies[name] = new
        return record

    def _remove_all_but(self, record: _Record) -> None:
        for path in sorted(self._copies.rglob("*"), reverse=True):
            if path.is_dir():
                with suppress(OSError):  # unless it is empty
                    path.rmdir()
            elif path.relative_to(self._copies).as_posix() not in record.copies:
                path.unlink()

    @contextmanager
    def _listing(self) -> Iterator[Listing]:
        """With names that are safe as paths."""
        with self._opened(self.url.expanded()) as found:
            files = {self._local_name(n, found.is_one_file): f for n, f in found.files.items()}
            if not files:
                raise InputError("it has no table file.")
            yield Listing(files, found.is_one_file)

    @contextmanager
    def _opened(self, url: str) -> Iterator[Listing]:
        if fault := scheme_fault(scheme := scheme_of(url), has_query=bool(self.query)):
            raise InputError(f"{fault}.")
        if scheme in DATABASES:
            from . import databases

            yield databases.listing(url, str(self.query), self.base)
        elif scheme == "s3":
            from . import buckets

            yield buckets.listing(url)
        else:
            from . import web

            with web.listing(url) as found:
                yield found

    def _local_name(self, name: str, is_one_file: bool) -> str:
        path = PurePosixPath(name.lstrip("/"))
        if not is_one_file:  # a listing has no name with a part that starts with a dot
            return path.as_posix()
        written = self.url.written.partition("?")[0].rstrip("/").rpartition("/")[2]
        if name and is_finished(path) and (self.query or "${" not in written):
            return name
        # A name from a variable may be a secret, and only its suffixes are needed.
        suffixes = re.search(r"(\.(?:[a-z]{2,7}|bz2)){1,2}$", name)
        return f"table{suffixes[0] if suffixes else ''}"

    def _record(self) -> _Record:
        if stored := read_cache(self._record_path):
            return _Record.model_validate(stored)
        is_feed = not self.query and re.search(r"/$|\*", self.url.written.partition("?")[0])
        return _Record(is_one_file=not is_feed)

    @property
    def _copies(self) -> Path:
        return self.folder / "files"

    @property
    def _record_path(self) -> Path:
        return self.folder / "mirror.json"


def _version(remote: RemoteFile) -> str | None:
    return digest([remote.version, remote.changed_at]) if remote.version else None


def _fetched(remote: RemoteFile, path: Path) -> _Copy:
    path.parent.mkdir(parents=True, exist_ok=True)
    rows, content = remote.fetch(path), file_digest(path)
    if remote.changed_at is not None:
        os.utime(path, (remote.changed_at, remote.changed_at))
    return _Copy(version=_version(remote) or rows or content, content=content)
