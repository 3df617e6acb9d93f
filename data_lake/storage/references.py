"""Which stage results each dataset still needs."""

from collections import defaultdict

from winnowrec.data_lake.records.publications import ARCHIVE, OUTCOMES
from winnowrec.data_lake.records.runs import RunRecord, all_runs
from winnowrec.data_lake.records.serving import CHAMPION, FEED_FILE, LISTS, Serving
from winnowrec.data_lake.records.stage_records import ListsRecord

from .current import Current
from .store import Lake, Place


def references(lake: Lake) -> dict[str, set[Place]]:
    """By dataset: its current results, its runs, what it serves, and what those are loaded from.

    Of a model's other runs, only the latest whole one is ever loaded, so only it needs inputs.
    """
    found: dict[str, set[Place]] = defaultdict(set)
    for current in Current.all_in(lake):
        found[current.dataset] |= {(e.stage, e.key) for e in current.entries().values()}
    latest: dict[tuple[str, str], RunRecord] = {}
    for run in all_runs(lake):
        found[run.record.dataset].add(run.artifact.place)
        if run.is_current:
            found[run.record.dataset] |= set(run.record.inputs.values())
        if run.artifact.has_table("rankings") and not run.record.noise:
            latest[run.record.dataset, run.record.model] = run.record
    for record in latest.values():
        found[record.dataset] |= set(record.inputs.values())
    for serving in Serving.all_in(lake):
        state, needed = serving.state(), found[serving.dataset]
        served = [(CHAMPION, key) for key in state.champions] + [(LISTS, state.lists or "")]
        served += [(LISTS, one.lists) for one in state.publications if one.is_pending]
        needed |= {(ARCHIVE, one.archive) for one in state.publications if one.archive}
        needed |= {(OUTCOMES, state.outcomes)} if state.outcomes else set()
        for stage, key in served:
            if artifact := lake.find(stage, key):
                made = ListsRecord.of(artifact) if stage == LISTS else RunRecord.of(artifact)
                needed |= {artifact.place, *made.inputs.values()}
        refused = [file.key for file in (*state.set_aside_files(), *state.latest_refused())]
        needed |= {(FEED_FILE, key) for key in (*state.admitted, *refused) if key}
        needed |= {state.accepted_rows} if state.accepted_rows else set()
    return found
