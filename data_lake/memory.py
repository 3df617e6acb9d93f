"""Give memory back between stages, so that a run's peak is that of its largest one."""

import ctypes
import gc
import platform
import time
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

# A collection takes half a second. Imports alone hold a gigabyte.
_LEAST_SECONDS, _LEAST_BYTES = 3.0, 1536 << 20


@contextmanager
def releasing() -> Iterator[None]:
    """Around some work, after which what it left is released if it took long."""
    started = time.monotonic()
    yield
    if time.monotonic() - started >= _LEAST_SECONDS:
        release_unused()


def release_unused() -> None:
    """A model and its inputs refer to each other, and glibc keeps what was freed in between."""
    if _resident_bytes() >= _LEAST_BYTES:
        gc.collect()
        if platform.libc_ver()[0] == "glibc":
            ctypes.CDLL(None).malloc_trim(0)


def _resident_bytes() -> int:
    return psutil.Process().memory_info().rss
