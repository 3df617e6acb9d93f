"""A text file, compressed or not, in blocks of whole lines."""

import codecs
import csv
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import polars as pl
from fastexcel import FastExcelError
from isal import isal_zlib
from xopen import xopen

from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.sources.limits import LONGEST_LINE, require_expansion_within_limit
from winnowrec.data_lake.storage.known_digests import known_digest
from winnowrec.data_lake.storage.store import Lake

COMPRESSIONS = (".gz", ".bz2", ".xz")
_SAMPLE_BYTES, _BLOCK_BYTES = 1 << 20, LONGEST_LINE
_ENCODING_BYTES = 64 << 20
_DAMAGE: tuple[Any, ...] = (
    OSError, EOFError, ValueError, csv.Error, pl.exceptions.PolarsError, FastExcelError,
    zlib.error, isal_zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile,
)  # fmt: skip


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name the file in any failure to read it."""
    try:
        yield
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except _DAMAGE as error:
        cause = "it is cut off" if isinstance(error, EOFError) else str(error).partition("\n")[0]
        raise InputError(
            f"Cannot read {path}: {cause.rstrip('.:')}. Mend the file or fetch it again."
        ) from error


def content_of(path: Path, lake: Lake) -> str:
    """A large file that has not changed is not read again."""
    with reading(path):
        return known_digest(lake, path)


def kind_of(path: Path) -> str:
    """The suffix under any compression's, in lower case."""
    name = Path(path.name.lower())
    return name.with_suffix("").suffix if name.suffix in COMPRESSIONS else name.suffix


def pieces(path: Path, size: int) -> Iterator[bytes]:
    """Of the decompressed content. Each has `size` bytes, but for the last."""
    total = 0
    with reading(path), xopen(path, "rb", threads=0) as file:  # or it may start other programs
        while piece := file.read(size):
            require_expansion_within_limit(path, total := total + len(piece))
            yield piece


def encoding_of(path: Path) -> str:
    """UTF-16 by its byte-order mark; else UTF-8 or Windows-1252, whichever its start can be."""
    from bs4 import UnicodeDammit

    with reading(path), xopen(path, "rb", threads=0) as file:
        start = file.read(_ENCODING_BYTES) + file.readline(LONGEST_LINE)
    whole_units = start + b"\n" * (len(start) % 2)
    return (
        UnicodeDammit(whole_units, user_encodings=["utf-8", "cp1252"]).original_encoding or "utf-8"
    )


def blocks(path: Path, encoding: str | None = None) -> Iterator[bytes]:
    """The next is decompressed while this one is parsed."""
    with closing(_blocks(path, _BLOCK_BYTES, encoding)) as found, ThreadPoolExecutor(1) as ahead:
        coming = ahead.submit(next, found, b"")
        while block := coming.result():
            coming = ahead.submit(next, found, b"")
            yield block


def _blocks(path: Path, size: int, encoding: str | None) -> Generator[bytes]:
    """Each ends with a line feed. With `encoding`, they are turned into UTF-8."""
    rest, has_feeds, found = b"", None, pieces(path, size)
    for piece in _as_utf8(path, found, encoding) if encoding else found:
        if has_feeds is None:
            has_feeds = b"\n" in piece or b"\r" not in piece
            piece = piece.removeprefix(codecs.BOM_UTF8)
        piece = piece if has_feeds else piece.replace(b"\r", b"\n")
        end = piece.rfind(b"\n") + 1
        if len(rest) + (piece.find(b"\n") if end else len(piece)) > LONGEST_LINE:
            raise InputError(
                f"{path} has a line of over {LONGEST_LINE >> 20} MB. "
                "It must be text with one row on each line."
            )
        if end:
            yield b"".join([rest, memoryview(piece)[:end]])
        rest = piece[end:] if end else rest + piece
    if rest:
        yield rest + b"\n"


def _as_utf8(path: Path, found: Iterator[bytes], encoding: str) -> Iterator[bytes]:
    with reading(path):
        yield from map(str.encode, codecs.iterdecode(found, encoding))


def first_lines(path: Path, count: int, encoding: str | None = None) -> list[bytes]:
    with closing(_blocks(path, _SAMPLE_BYTES, encoding)) as found:
        return next(found, b"").split(b"\n", count)[:-1]


def is_cut_off(path: Path, bad_line: int) -> bool:
    """Whether the file ends in the middle of this line."""
    feeds, last = 0, b""
    for piece in pieces(path, _BLOCK_BYTES):
        feeds, last = feeds + piece.count(b"\n"), piece[-1:]
    return bad_line == feeds + 1 and last not in (b"\n", b"\0")  # the latter of UTF-16
