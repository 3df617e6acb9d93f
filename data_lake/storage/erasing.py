"""Erase one person from every table that the lake holds of a dataset."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from winnowrec.data_lake.live.store import LiveStore
from winnowrec.data_lake.prepare.event_log import GUEST, user_or_guest
from winnowrec.data_lake.records import list_files, runs
from winnowrec.data_lake.records.answers import Answers
from winnowrec.data_lake.records.serving import CANDIDATE, CHAMPION, COUNTS, LISTS, Serving, State
from winnowrec.data_lake.sources.forgotten import Forgotten, person

from .files import flush
from .garbage import remove
from .references import references
from .store import ALTERED, WEIGHTS, Artifact, Lake

_OTHER_PEOPLE = ("neighbour_id", "friend_id")
_REJECTED_TABLES = ("rejected_rows", "faults")


@dataclass(frozen=True)
class Erased:
    rows: int
    """In all stored results together."""
    searches: int
    shared_with: list[str]
    """Other datasets of the very same files, whose copy of the person's rows stays."""


def knows(lake: Lake, dataset: str, user_id: str) -> bool:
    """Whether the dataset has, or had, anything of this person."""
    if user_id in Forgotten.of(lake, dataset) or Answers(lake, dataset).of_user(user_id):
        return True
    if LiveStore(lake, dataset).recent_events(user_id, 0, user_id, 0):
        return True
    for artifact, _ in _stored(lake, dataset):
        reasons = (table["reason"] for table in _rejected(artifact).values())
        quotes = (each.str.contains(f"'{user_id}'", literal=True).any() for each in reasons)
        if _tables_with(artifact, user_id) or any(quotes):
            return True
    return False


def erase(lake: Lake, dataset: str, user_id: str, is_personal: Callable[[str], bool]) -> Erased:
    """Call inside `Lake.alone`. If it is killed, calling it again does the rest.

    `is_personal` tells whether a model has weights for each user.
    """
    Forgotten.add(lake, dataset, user_id)
    with lake.lock(f"answers-{dataset}"):
        searches = Answers(lake, dataset).erase(user_id)
    _erase_weights(lake, dataset, user_id, is_personal)
    live = LiveStore(lake, dataset)
    sessions = live.sessions_of(user_id)
    forgotten, rows, shared_with = Forgotten.of(lake, dataset), 0, set()
    for artifact, sharing in _stored(lake, dataset):
        others = {other for other in sharing if user_id not in Forgotten.of(lake, other)}
        for name, theirs, count in _tables_with(artifact, user_id, sessions):
            shared_with |= others
            if not others:
                _rewrite(artifact, name, artifact.read(name).filter(~theirs))
                rows += count
        for name, table in ({} if others else _rejected(artifact)).items():
            if not (unquoted := forgotten.unquoted(table)).equals(table):
                _rewrite(artifact, name, unquoted)
    # Last, since it knows their sessions. As in the tables, a guest's session stands for a person.
    rows += live.erase(user_id, {*sessions, user_id})
    with Serving(lake, dataset).editing() as state:
        _erase_from_messages(state, user_id)
        state.revision += bool(state.lists)
    return Erased(rows, searches, sorted(shared_with))


def _stored(lake: Lake, dataset: str) -> Iterator[tuple[Artifact, set[str]]]:
    """Each result that may be this dataset's, and the other datasets that need it too."""
    needs = references(lake)
    for stage in (folder.name for folder in lake.root.glob("stages/*")):
        for artifact in lake.artifacts(stage):
            owners = {name for name, needed in needs.items() if (stage, artifact.key) in needed}
            if not owners or dataset in owners:
                yield artifact, owners - {dataset}


def _erase_weights(
    lake: Lake, dataset: str, user_id: str, is_personal: Callable[[str], bool]
) -> None:
    """Unfinished trainings, candidates and counts go whole: they are only caches."""
    patterns = "drafts/*", "checkpoints/*", f"stages/{CANDIDATE}/*", f"stages/{COUNTS}/*"
    remove(lake, [path for pattern in patterns for path in lake.root.glob(pattern)])
    for run in (*lake.artifacts(runs.STAGE), *lake.artifacts(CHAMPION)):
        if (record := runs.RunRecord.of(run)).dataset == dataset and WEIGHTS in run.files:
            rows = lake.find(*record.inputs["interactions"])
            if is_personal(record.model) and (not rows or _tables_with(rows, user_id)):
                (run.folder / ALTERED).touch()
                (run.folder / WEIGHTS).unlink(missing_ok=True)


def _erase_from_messages(state: State, user_id: str) -> None:
    """The error of a file that could not be read may quote its cells."""
    the_id = re.compile(rf"(?<!\w){re.escape(user_id)}(?!\w)")
    erased = {d.fault: the_id.sub("…", d.fault) for d in state.feed_files if d.fault and not d.key}
    for feed_file in state.feed_files:
        feed_file.fault = feed_file.fault and erased.get(feed_file.fault, feed_file.fault)
    for decision in state.decisions:
        decision.reason = erased.get(decision.reason, decision.reason)


def _rejected(artifact: Artifact) -> dict[str, pl.DataFrame]:
    return {name: artifact.read(name) for name in _REJECTED_TABLES if artifact.has_table(name)}


def _tables_with(
    artifact: Artifact, user_id: str, sessions: Collection[str] = ()
) -> list[tuple[str, pl.Expr, int]]:
    """Each with what marks the person's rows, and their number. `sessions` are theirs."""
    found = []
    for name in (Path(file).stem for file in artifact.files if file.endswith(".parquet")):
        table = artifact.scan(name)
        if "user_id" in (columns := table.collect_schema()):
            people = [person(columns), *(pl.col(c) for c in _OTHER_PEOPLE if c in columns)]
            theirs = pl.any_horizontal(one.eq_missing(user_id) for one in people)
            if sessions:
                guest = user_or_guest(columns)
                theirs |= guest.is_in([GUEST + one for one in sessions]).fill_null(False)
            if count := table.select(theirs.sum()).collect().item():
                found.append((name, theirs, count))
    return found


def _rewrite(artifact: Artifact, name: str, kept: pl.DataFrame) -> None:
    (artifact.folder / ALTERED).touch()
    path = artifact.table_path(name)
    partial = path.with_suffix(".partial")
    if artifact.stage == LISTS:
        list_files.write_csv(kept.lazy(), partial)
        partial.replace(path.with_suffix(".csv"))
    kept.write_parquet(partial)
    flush(partial)
    partial.replace(path)
