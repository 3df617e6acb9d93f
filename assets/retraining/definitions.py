"""The assets `champion` and `recommendations`."""

import time
from collections.abc import Iterator

import dagster as dg
import polars as pl

from winnowrec.assets.cache.context import RunContext
from winnowrec.assets.cache.metadata import ONE_OFF_SETTINGS, Materialization, materialized, preview
from winnowrec.assets.cache.resource import Pipeline
from winnowrec.assets.serving import listing
from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.records.runs import RunRecord
from winnowrec.data_lake.records.serving import Serving
from winnowrec.data_lake.records.stage_records import ListsRecord

from . import publishing

_SHOWN_DECISIONS = 8
_VOLUME = "usual_volume"
_CHECKS = {
    "drops_accepted": "No file has been set aside since the last run.",
    "fresh": "The newest file is younger than the dataset's fresh_hours.",
    _VOLUME: "No new file is far smaller or larger than recent ones. It fails no run.",
}


@dg.asset(
    deps=["interactions", "items", "text_features", "image_features", "category_features"],
    code_version=listing.code(),
    kinds={"pytorch"},
)
def champion(context: dg.AssetExecutionContext, pipeline: Pipeline) -> Materialization:
    """The model that serves, refitted on all rows. A row is one decision of the two gates."""
    run_context = pipeline.run_context(context)
    result = publishing.champion(run_context)
    decisions = Serving(run_context.lake, run_context.name).state().decisions[-_SHOWN_DECISIONS:]
    metadata = RunRecord.of(result.artifact).model_dump(include={"model", "run_id", "valid_score"})
    metadata["decisions"] = preview(pl.LazyFrame([made.model_dump() for made in decisions]))
    if publishing.is_trial(run_context):
        metadata = {ONE_OFF_SETTINGS: run_context.overrides, "unpublished": metadata["model"]}
    return materialized(run_context, "champion", [result], metadata)


@dg.asset(
    deps=[champion],
    code_version=listing.code(),
    kinds={"pytorch"},
    check_specs=[
        dg.AssetCheckSpec(name, asset="recommendations", description=text)
        for name, text in _CHECKS.items()
    ],
)
def recommendations(
    context: dg.AssetExecutionContext, pipeline: Pipeline
) -> Iterator[Materialization]:
    """A row is one place in a served list. A check's error fails the run, after publishing."""
    run_context = pipeline.run_context(context)
    result, is_trial = publishing.recommendations(run_context), publishing.is_trial(run_context)
    pipeline.tidy_afterwards()
    set_aside, unusual = _unreported(run_context, marks=not is_trial)
    faults = {"drops_accepted": set_aside, "fresh": _staleness(run_context), _VOLUME: unusual}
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
        metadata = {ONE_OFF_SETTINGS: run_context.overrides, "unpublished": result.artifact.folder}
    yield materialized(run_context, "recommendations", [result], metadata, checks)
    if errors := [fault for name, fault in faults.items() if fault and name != _VOLUME]:
        raise InputError("\n".join(errors))


def _unreported(run_context: RunContext, *, marks: bool) -> tuple[str, str]:
    """Of the files that no run has told of yet: those set aside, and those of an unusual size."""
    with Serving(run_context.lake, run_context.name).editing() as state:
        new = [
            feed_file
            for feed_file in (*state.set_aside_files(), *state.admitted_files())
            if (feed_file.fault or feed_file.note) and not feed_file.is_reported
        ]
        for feed_file in new:
            feed_file.is_reported = marks
    aside = [
        f"{feed_file.file} is set aside, and the lists are made without it. {feed_file.fault}"
        for feed_file in new
        if feed_file.fault
    ]
    remedy = f"Replace it, or if it is sound: winnowrec accept {run_context.name} FILE"
    unusual = [
        f"{feed_file.file} is accepted. {feed_file.note}"
        for feed_file in new
        if not feed_file.fault
    ]
    return "\n".join([*aside, remedy]) if aside else "", "\n".join(unusual)


def _staleness(run_context: RunContext) -> str:
    retrain, files = (
        run_context.dataset.retrain,
        run_context.dataset.interaction_files(run_context.folder),
    )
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
