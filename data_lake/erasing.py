"""Erase one person from every table that the lake holds of a dataset."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from . import lists
from .answers import Answers
from .files import flush
from .garbage import remove
from .references import references
from .serving import LISTS, Serving
from .sources.forgotten import Forgotten
from .store import ALTERED, Artifact, Lake

_PERSON_COLUMNS = ("user_id", "neighbour_id", "friend_id")


@dataclass(frozen=True)
class Erased:
    rows: int
    """In all stored results together."""
    searches: int
    shared_with: list[str]
    """Other datasets of the very same files, whose copy of the person's rows stays."""


def erase(lake: Lake, dataset: str, user_id: str) -> Erased:
    """Call inside `Lake.alone`. If it is killed, calling it again does the rest."""
    Forgotten.add(lake, dataset, user_id)
    with lake.lock(f"answers-{dataset}"):
        searches = Answers(lake, dataset).erase(user_id)
    remove(lake, list(lake.root.glob("drafts/*")))
    needs, rows, shared_with = references(lake), 0, set()
    for stage in (folder.name for folder in lake.root.glob("stages/*")):
        for artifact in lake.artifacts(stage):
            owners = {name for name, needed in needs.items() if (stage, artifact.key) in needed}
            if owners and dataset not in owners:
                continue
            for path, theirs, count in _tables_with(artifact, user_id):
                if others := owners - {dataset}:
                    shared_with |= others
                else:
                    _rewrite(artifact, path, theirs)
                    rows += count
    with Serving(lake, dataset).editing() as state:
        state.revision += bool(state.lists)
    return Erased(rows, searches, sorted(shared_with))


def _tables_with(artifact: Artifact, user_id: str) -> list[tuple[Path, pl.Expr, int]]:
    """Each with what marks the person's rows, and their number."""
    found = []
    for name in (Path(file).stem for file in artifact.files if file.endswith(".parquet")):
        table = artifact.scan(name)
        if "user_id" in (columns := table.collect_schema()):
            theirs = pl.any_horizontal(
                pl.col(c) == user_id for c in _PERSON_COLUMNS if c in columns
            )
            if count := table.select(theirs.sum()).collect().item():
                found.append((artifact.table_path(name), theirs, count))
    return found


def _rewrite(artifact: Artifact, path: Path, theirs: pl.Expr) -> None:
    (artifact.folder / ALTERED).touch()
    kept, partial = artifact.read(path.stem).filter(~theirs), path.with_suffix(".partial")
    if artifact.stage == LISTS:
        lists.write_csv(kept, partial)
        partial.replace(path.with_suffix(".csv"))
    kept.write_parquet(partial)
    flush(partial)
    partial.replace(path)
