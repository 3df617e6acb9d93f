"""What the lake holds that nothing refers to. All of it can be made again from the files."""

import re
import shutil
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

import polars as pl

from winnowrec.data_lake.errors import ConflictError
from winnowrec.data_lake.records.serving import Serving
from winnowrec.data_lake.sources.mirrors import mirror
from winnowrec.data_lake.sql import catalog

from .current import Current
from .references import references
from .store import Lake

# Stages that hold metrics, or that are a dataset's own source.
_KEPT_STAGES = frozenset({"run", "unfinished_run", "search", "demo_shop"})
_OURS = re.compile(r"[0-9a-f]{32}")
_CHECKPOINTS = ("checkpoints/*.safetensors", "checkpoints/*.partial")
_RESUMABLE_SECONDS = 7 * 86_400


def garbage(lake: Lake) -> list[Path]:
    """Only what the lake itself wrote. Ask inside `Lake.alone`."""
    needed = set().union(*references(lake).values())
    unneeded = [
        folder
        for folder in _named_by_digest(lake, "stages/*/*")
        if folder.parent.name not in _KEPT_STAGES
        and (folder.parent.name, folder.name) not in needed
    ]
    scratch = _named_by_digest(lake, "drafts/*") + _named_by_digest(lake, "unpacked/*")
    resumable = [path for pattern in _CHECKPOINTS for path in lake.root.glob(pattern)]
    resumable += [plan.parent for plan in lake.root.glob("sweeps/*/plan.json")]
    oldest = time.time() - _RESUMABLE_SECONDS
    return unneeded + scratch + [path for path in resumable if path.stat().st_mtime < oldest]


def unused_mirrors(lake: Lake, used: Collection[Path]) -> list[Path]:
    return [path for path in _named_by_digest(lake, f"{mirror.FOLDER}/*") if path not in used]


def clear_superseded(lake: Lake) -> None:
    """What retraining leaves behind: a served dataset's garbage from before its current files.

    It does nothing while a run goes on; the next retraining then clears that much more.
    """
    with suppress(ConflictError), lake.alone():
        read_at, contents = {}, set()
        for serving in Serving.all_in(lake):
            contents |= {feed_file.content for feed_file in serving.state().feed_files}
            if raw := Current(lake, serving.dataset).artifacts().get("raw_data"):
                read_at[serving.dataset] = raw.stored_at
        shown = catalog.shown_results(lake)

        def is_superseded(path: Path) -> bool:
            if path.parent.name == "unpacked":  # a feed's archive is needed only to parse it
                return path.name in contents
            found = None if path.name in shown else lake.find(path.parent.name, path.name)
            return found is not None and found.stored_at < read_at.get(found.made_for or "", 0)

        remove(lake, list(filter(is_superseded, garbage(lake))))


def described(paths: Sequence[Path]) -> pl.DataFrame:
    """kind, count and megabytes."""
    rows = [
        (path.parent.name, sum(f.lstat().st_size for f in (path, *path.rglob("*"))) / 2**20)
        for path in paths
    ]
    table = pl.DataFrame(rows, {"kind": pl.String, "megabytes": pl.Float64}, orient="row")
    totals = table.group_by("kind").agg(pl.len().alias("count"), pl.col("megabytes").sum())
    return totals.sort("megabytes", descending=True)


def remove(lake: Lake, paths: Sequence[Path]) -> None:
    """A folder first leaves its place, so that a kill cannot leave half of it there.

    Call inside `Lake.alone`, where nobody holds its lock.
    """
    bin_ = lake.root / "drafts" / ("0" * 32)
    shutil.rmtree(bin_, ignore_errors=True)
    for path in (path for path in paths if path.exists()):
        if path.is_dir():
            lake.folder("drafts")
            shutil.rmtree(path.rename(bin_))
            Path(lake.lock(path.name).lock_file).unlink(missing_ok=True)
        else:
            path.unlink()


def _named_by_digest(lake: Lake, pattern: str) -> list[Path]:
    paths = sorted(lake.root.glob(pattern))
    return [path for path in paths if _OURS.fullmatch(path.name) and not path.is_symlink()]
