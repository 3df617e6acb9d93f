"""The digests of users' large files, so that an unchanged one is not read again."""

import json
import time
from pathlib import Path

from .files import digest, file_digest, read_cache, write_atomically
from .store import Lake

LARGE_BYTES = 4 << 20
SETTLED_SECONDS = 2.0
"""A file system's clock may be this coarse, so a newer change could share its time."""


def known_digest(lake: Lake, path: Path) -> str:
    """Known by its size, inode and both times, as git does. No program can set the second time."""
    status = path.stat()
    if status.st_size < LARGE_BYTES:
        return file_digest(path)
    stamp = [status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns]
    note = lake.root / "digests" / f"{digest(str(path))}.json"
    if (known := read_cache(note)) and known["stamp"] == stamp:
        return str(known["content"])
    content = file_digest(path)
    if time.time() - status.st_ctime > SETTLED_SECONDS and path.stat().st_ctime_ns == stamp[-1]:
        write_atomically(note, json.dumps({"stamp": stamp, "content": content}))
    return content
