"""Give memory back between stages, so that a run's peak is that of its largest one."""

import ctypes
import gc
import platform

import psutil

# For less, a collection would take longer than it is worth.
_LEAST_GROWTH_BYTES = 512 << 20
_settled_bytes = _OF_IMPORTS = 1 << 30
"""The least that the process has held since the last collection."""


def release_unused() -> None:
    """A model and its inputs refer to each other, and glibc keeps what was freed in between."""
    global _settled_bytes
    if _resident_bytes() >= _settled_bytes + _LEAST_GROWTH_BYTES:
        gc.collect()
        if platform.libc_ver()[0] == "glibc":
            ctypes.CDLL(None).malloc_trim(0)
        _settled_bytes = _resident_bytes()
    _settled_bytes = min(_settled_bytes, max(_resident_bytes(), _OF_IMPORTS))


def _resident_bytes() -> int:
    return psutil.Process().memory_info().rss
