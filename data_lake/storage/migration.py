"""Bring a lake of format 1 to format 2, so that no reader needs to know the old one.

Each step changes one file at once and can be repeated, so a kill loses nothing.
"""

import json
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from .files import digest, file_digest, read_cache, read_record, write_atomically

Json = dict[str, Any]

_RENAMED_IN_SERVING = {"drops": "feed_files", "judged": "contest", "judged_rows": "contest_rows"}
# Format 1 gave these to links that may be alive; the second also to a gzip-encoded image.
_DOUBTFUL_DEATH = re.compile(rb"HTTP (?!404|410)\d+|a placeholder, or not a picture")


def from_format_1(root: Path) -> None:
    _edit_manifests(root, "drop", _count_filled_cells)
    _edit_manifests(root, "items", partial(_copy_table, "ids", "offered"))  # 0.1 read no stock
    _edit_manifests(root, "interactions", partial(_copy_table, "interactions", "events"))
    _edit_manifests(root, "all_rows", partial(_copy_table, "interactions", "events"))
    for stage in ("run", "champion"):
        _edit_manifests(root, stage, _keep_blends_first_stage)
    for path in root.glob("serving/*.json"):
        state = {_RENAMED_IN_SERVING.get(k, k): v for k, v in read_record(path, json.loads).items()}
        state["feed_files"] = [file.pop("standing", {}) | file for file in state["feed_files"]]
        write_atomically(path, json.dumps(state, indent=1))
    for path in list(root.glob("studies/*/[!.]*.json")):
        study = {"own_settings": {}} | read_record(path, json.loads)
        for name in ("rows", "comparisons"):
            study[name] = [{"seed_list": None} | row for row in study[name]]
        write_atomically(path, json.dumps(study))
        path.replace(path.with_stem(f"{study['experiment']}-{digest(study['overrides'])}"))
    for path in root.glob("pictures/*/*.dead"):
        if _DOUBTFUL_DEATH.fullmatch(path.read_bytes()):
            path.unlink()


def _edit_manifests(root: Path, stage: str, edit: Callable[[Path, Json], None]) -> None:
    """A damaged result is left for a run to rebuild."""
    for path in root.glob(f"stages/{stage}/*/manifest.json"):
        if manifest := read_cache(path):
            with suppress(FileNotFoundError):
                edit(path.parent, manifest)
            write_atomically(path, json.dumps(manifest, indent=1))


def _count_filled_cells(folder: Path, manifest: Json) -> None:
    facts = manifest["facts"]
    facts.setdefault("headers", {"item_id": facts.get("item_header") or "item_id"})
    facts["filled"] = {}
    with suppress(pl.exceptions.PolarsError, pl.exceptions.PanicException):
        columns = pl.read_parquet(folder / "rows.parquet", glob=False, hive_partitioning=False)
        facts["filled"] = {c.name: c.count() / len(c) for c in columns if c.count()}


def _copy_table(old: str, new: str, folder: Path, manifest: Json) -> None:
    files, old, new = manifest["files"], f"{old}.parquet", f"{new}.parquet"
    if new not in files:
        files[new] = files[old]
        shutil.copyfile(folder / old, folder / new)


def _keep_blends_first_stage(folder: Path, manifest: Json) -> None:
    """Format 1 weighed signals that today's ranker does not have."""
    facts, path = manifest["facts"], folder / "weights.safetensors"
    if facts["model"] != "blend" or path.name not in manifest["files"]:
        return
    with suppress(SafetensorError):
        weights = load_file(path)
        if "signal_weights" in weights and file_digest(path) == manifest["files"][path.name]:
            del weights["signal_weights"]
            unfitted = np.frombuffer(b'{"names": [], "corrections": []}', np.uint8)
            weights |= {"ranker._extra_state": unfitted, "sequence_epochs": np.array(0)}
            write_atomically(path, save(weights))
        if "ranker._extra_state" in weights:
            manifest["files"][path.name] = file_digest(path)
