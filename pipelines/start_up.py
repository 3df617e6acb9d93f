"""For a process that is ours from start to end. The library leaves its caller's as it is."""

import atexit
import ctypes
import gc
import os
import platform
import sys

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def tune_process() -> None:
    # Full collections walk all that torch and Dagster have imported: a third of a short run.
    gc.set_threshold(2000, 10, 1000)
    atexit.register(_skip_last_collection)
    # Huge pages for large tensors, which spares most of the system's time in a large shop.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    if sys.platform == "linux":  # or Polars keeps what it has freed for as long as it is idle
        os.environ.setdefault("_RJEM_MALLOC_CONF", "background_thread:true")
    # glibc gives freed tensors back to the system; faulting them in again is a fifth of a step.
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_TRIM_THRESHOLD, 256 << 20)
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)


def _skip_last_collection() -> None:
    """Triton, which encoders import, would print all that is then left as leaks."""
    if "triton" not in sys.modules:
        gc.freeze()
