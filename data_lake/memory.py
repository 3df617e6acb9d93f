"""Give memory back between stages, so that a run's peak is that of its largest one."""

import ctypes
import gc
import platform

import psutil

# Under this, a collection would take longer than it is worth.
_LEAST_BYTES = 3 << 30


def release_unused() -> None:
    """A model and its inputs refer to each other, and glibc keeps what was freed in between."""
    if psutil.Process().memory_info().rss >= _LEAST_BYTES:
        gc.collect()
        if platform.libc_ver()[0] == "glibc":
            ctypes.CDLL(None).malloc_trim(0)
