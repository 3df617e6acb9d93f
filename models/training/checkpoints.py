"""An unfinished training's file: whole or absent, checked, and readable on any device."""

import logging
import os
import zlib
from collections.abc import Mapping
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor


def save(path: Path, tensors: Mapping[str, Tensor], epochs: str) -> None:
    partial, on_cpu = path.with_suffix(".partial"), {n: t.cpu() for n, t in tensors.items()}
    try:
        save_file(on_cpu, partial, {"epochs": epochs, "checksum": _checksum(on_cpu, epochs)})
        with partial.open("r+b") as file:  # Windows flushes no read-only handle
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def load(path: Path) -> tuple[dict[str, Tensor], str] | None:
    """None if there is none, or if it is damaged."""
    if not path.exists():
        return None
    try:
        with safe_open(path, "pt") as saved:
            tensors, notes = saved.get_tensors(), saved.metadata()
        if notes["checksum"] == _checksum(tensors, notes["epochs"]):
            return tensors, notes["epochs"]
    except (SafetensorError, KeyError):
        pass
    logging.getLogger("winnowrec").warning("%s is damaged, so its training starts again.", path)
    return None


def _checksum(tensors: Mapping[str, Tensor], epochs: str) -> str:
    checksum = zlib.crc32(epochs.encode())
    for name in sorted(tensors):
        checksum = zlib.crc32(tensors[name].numpy().data, zlib.crc32(name.encode(), checksum))
    return str(checksum)
