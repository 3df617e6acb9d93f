"""The assets `champion` and `recommendations`."""

import time
from collections.abc import Iterator
from typing import Any

import dagster as dg
import polars as pl

from winnowrec.assets.cache.context import RunContext
from winnowrec.assets.cache.metadata import Materialization, markdown, materialized, preview
from winnowrec.assets.cache.resource import Pipeline
from winnowrec.assets.outcomes.tracking import track
from winnowrec.assets.serving import list_setup
from winnowrec.assets.training.definitions import INPUTS
from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.records.runs import RunRecord
from winnowrec.data_lake.records.serving import Serving
from winnowrec.data_lake.records.stage_records import ListsRecord

from . import candidates, delivering, publishing

_SHOWN_DECISIONS = 8
_VOLUME = "usual_volume"
_CHECKS = {
    "drops_accepted": "No file has been set aside since the last run.",
    "fresh": "The newest file is younger than the dataset's fresh_hours.",
    "delivered": "The lists have reached each destination that datasets.toml names.",
    _VOLUME: "No new file is far smaller or larger than recent ones. It fails no run.",
}


@dg.asset(
    deps=[*INPUTS, "raw_data", "user_neighbours"], code_version=candidates.code(), kinds={"pytorch"}
)
def champion(context: dg.AssetExecutionContext, pipeline: Pipeline) -> Materialization:
    """The model that serves, refitted on all rows. A row is one decision of the two gates.

    It makes review features, graphs and user neighbours again from its own training rows.
    """
    run_context = pipeline.run_context(context)
    result, is_trial = publishing.champion(run_context), publishing.is_trial(run_context)
    record = RunRecord.of(result.artifact)
    state = Serving(run_context.lake, run_context.name).state()
    newest = [made.model_dump() for made in reversed(state.decisions[-_SHOWN_DECISIONS:])]
    metadata = {f"validation {record.objective}": record.valid_score, "run_id": record.run_id}
    shown = {"model": record.model, "decisions": markdown(pl.DataFrame(newest)), **metadata}
    shown = {"unpublished": record.model} if is_trial else shown
    return materialized(run_context, "champion", [result], shown, is_trial)


@dg.asset(
    deps=[champion, "interactions", "items"],
    code_version=list_setup.code(),
    kinds={"pytorch"},
    check_specs=[
        dg.AssetCheckSpec(name, asset="recommendations", description=text)
        for name, text in _CHECKS.items()
    ],
)
def recommendations(context: dg.AssetExecutionContext, pipeline: Pipeline) -> Iterator[Any]:
    """A row is one place in a served list. A check's error fails the run, after publishing."""
    run_context = pipeline.run_context(context)
    result, is_trial = publishing.recommendations(run_context), publishing.is_trial(run_context)
    undelivered = ""
    if not is_trial:
        undelivered = delivering.faults(run_context, "The lists are published")
        track(run_context)
    pipeline.tidy_afterwards()
    set_aside, unusual = _unreported(run_context, marks=not is_trial)
    faults = {"drops_accepted": set_aside, "fresh": _staleness(run_context), _VOLUME: unusual}
    faults["delivered"] = undelivered
    checks = [
        dg.AssetCheckResult(
            check_name=name,
            passed=not fault,
            description=fault or None,
            severity=dg.AssetCheckSeverity["WARN" if name == _VOLUME else "ERROR"],
        )
        for name, fault in faults.items()
    ]
    if unusual:
        run_context.log(unusual)
    metadata = ListsRecord.of(result.artifact).model_dump(include={"users", "rows"}) | {
        "files": Serving(run_context.lake, run_context.name).lists_link,
        "preview": preview(result.artifact.scan("recommendations")),
    }
    if is_trial:
        metadata = {"unpublished": result.artifact.folder}
    yield materialized(run_context, "recommendations", [result], metadata, is_trial)
    yield from checks
    if errors := [fault for name, fault in faults.items() if fault and name != _VOLUME]:
        raise InputError("\n".join(errors))


def _unreported(run_context: RunContext, *, marks: bool) -> tuple[str, str]:
    """Of the files that no run has told of yet: those set aside, and those of an unusual size."""
    with Serving(run_context.lake, run_context.name).editing() as state:
        files = *state.set_aside_files(), *state.admitted_files()
        new = [one for one in files if (one.fault or one.note) and not one.is_reported]
        for feed_file in new:
            feed_file.is_reported = marks
    without = "is set aside, and the lists are made without it."
    aside = [f"{one.file} {without} {one.fault}" for one in new if one.fault]
    remedy = f"Replace it, or if it is sound: winnowrec accept {run_context.name} FILE"
    unusual = [f"{one.file} is accepted. {one.note}" for one in new if not one.fault]
    return "\n".join([*aside, remedy]) if aside else "", "\n".join(unusual)


def _staleness(run_context: RunContext) -> str:
    dataset = run_context.dataset
    retrain, files = dataset.retrain, dataset.interaction_files(run_context.folder)
    if not retrain or not files:
        return ""
    hours = (time.time() - max(path.stat().st_mtime for path in files.values())) / 3600
    if hours <= retrain.fresh_hours:
        return ""
    return (
        f"The feed has stopped: its newest file is {hours:,.0f} hours old, "
        f"and fresh_hours is {retrain.fresh_hours:g}."
    )


ASSETS = [champion, recommendations]
