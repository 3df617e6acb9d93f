"""Bring the record of outcomes up to the served rows, and let go of what it no longer needs."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import polars as pl

from winnowrec.assets.cache.context import RunContext
from winnowrec.data_lake.clock import now
from winnowrec.data_lake.records.publications import ARCHIVE, OUTCOMES, Publication, terms
from winnowrec.data_lake.records.serving import Serving
from winnowrec.data_lake.storage.store import Artifact, Counts

from . import later_sales
from .archives import ArchiveRecord, archived
from .history import History

ARCHIVED_TERMS, RECORDED_TERMS, PUBLICATIONS_IN_A_TERM = 30, 1000, 4


def track(context: RunContext) -> None:
    """Call after publishing. If it is killed, the next call does the rest."""
    serving = Serving(context.lake, context.name)
    with context.lake.lock(f"outcomes-{context.name}"):
        state, rows = serving.state(), serving.inputs().get("interactions")
        if not (seen := serving.publications(state)) or not rows or rows.damaged_files():
            return
        kept = [_thinned(term) for term in terms(seen)[-RECORDED_TERMS:]]
        archives = {one.number: found for one in chain(*kept) if (found := _archive(context, one))}
        outcomes = _sound(context, OUTCOMES, state.outcomes)
        if not outcomes or outcomes.facts["publication"] != seen[-1].number:
            outcomes = _outcomes(context, History(rows), kept, archives, outcomes)
        for publication in chain(*kept[:-ARCHIVED_TERMS]):
            publication.archive = None
        with serving.editing() as state:
            meanwhile = [one for one in state.publications if one.number > seen[-1].number]
            state.publications, state.outcomes = [*chain(*kept), *meanwhile], outcomes.key


def _thinned(term: list[Publication]) -> list[Publication]:
    """However often stock changes. The sales of one that goes fall to the one before it."""
    return [*term[:-1][: PUBLICATIONS_IN_A_TERM - 1], term[-1]]


def _archive(context: RunContext, publication: Publication) -> Artifact | None:
    """It is noted in `publication` too."""
    found = _sound(context, ARCHIVE, publication.archive)
    if not found and (publication.is_pending or publication.archive):
        found = archived(context, publication)
    publication.is_pending, publication.archive = False, found.key if found else None
    if found:
        publication.rows_until = ArchiveRecord.of(found).rows_until
    return found


def _sound(context: RunContext, stage: str, key: str | None) -> Artifact | None:
    found = context.lake.find(stage, key) if key else None
    if key and (not found or found.damaged_files()):
        context.log(f"{stage}/{key} is damaged. The outcomes go on without what only it recorded.")
        return None
    return found


def _outcomes(
    context: RunContext,
    history: History,
    kept: Sequence[list[Publication]],
    archives: dict[int, Artifact],
    previous: Artifact | None,
) -> Artifact:
    """A term is measured anew while it can be, so files that are late or replaced count."""
    publications = list(chain(*kept))

    def build(folder: Path) -> Counts:
        none = later_sales.COLUMNS.to_frame()
        earlier, parts = previous.read("later_sales") if previous else none, [none]
        sales = history.sales.filter(
            pl.col("timestamp") <= pl.lit(history.newest(now()), pl.Datetime("us"))
        )
        later = later_sales.attributed(sales, publications)
        start = sales.select(pl.min("timestamp")).item()
        for term in kept:
            numbers = [one.number for one in term]
            before = earlier.filter(pl.col("publication").is_between(numbers[0], numbers[-1]))
            # As from an export of the last few days.
            has_aged_out = len(before) and (not start or (before["timestamp"] < start).any())
            if has_aged_out or not archives.keys() >= set(numbers):
                parts.append(before)
            else:
                parts.append(later_sales.ranked(later, {n: archives[n] for n in numbers}))
        pl.concat(parts).write_parquet(folder / "later_sales.parquet")
        history.bestsellers().write_parquet(folder / "bestsellers.parquet")
        return {"publication": publications[-1].number}

    key = [context.name, [[one.lists, one.published_at] for one in publications]]
    return context.cached(OUTCOMES, key, build).artifact
