"""Give memory back between stages, so that a run's peak is that of its largest one."""

import ctypes
import gc
import math
import platform

import psutil

# For less, a collection would take longer than it is worth.
_LEAST_GROWTH_BYTES = 512 << 20
_settled_bytes = _OF_IMPORTS = 1 << 30
"""The least that the process has held since the last collection."""


def release_unused(earlier_bytes: float = math.inf) -> None:
    """A model and its inputs refer to each other, and glibc keeps what was freed in between.

    `earlier_bytes` were resident before some work of which nothing is needed any more.
    """
    global _settled_bytes
    _settled_bytes = int(min(_settled_bytes, max(earlier_bytes, _OF_IMPORTS)))
    if resident_bytes() >= _settled_bytes + _LEAST_GROWTH_BYTES:
        gc.collect()
        if platform.libc_ver()[0] == "glibc":
            ctypes.CDLL(None).malloc_trim(0)
        _settled_bytes = resident_bytes()
    _settled_bytes = min(_settled_bytes, max(resident_bytes(), _OF_IMPORTS))


def resident_bytes() -> int:
    return psutil.Process().memory_info().rss
