"""The assets `champion` and `recommendations`."""

import time
from collections.abc import Iterator

import dagster as dg
import polars as pl

from winnowrec.assets.cache.context import Chain
from winnowrec.assets.cache.metadata import ONE_OFF_SETTINGS, Materialization, materialized, preview
from winnowrec.assets.cache.resource import Pipeline
from winnowrec.assets.serving import listing
from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.records.serving import Serving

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
    chain = pipeline.chain(context)
    result = publishing.champion(chain)
    decisions = Serving(chain.lake, chain.name).state().decisions[-_SHOWN_DECISIONS:]
    metadata = {name: result.artifact.facts[name] for name in ("model", "run_id", "valid_score")}
    metadata["decisions"] = preview(pl.LazyFrame([made.model_dump() for made in decisions]))
    if publishing.is_trial(chain):
        metadata = {ONE_OFF_SETTINGS: chain.overrides, "unpublished": metadata["model"]}
    return materialized(chain, "champion", [result], metadata)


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
    chain = pipeline.chain(context)
    result, is_trial = publishing.recommendations(chain), publishing.is_trial(chain)
    pipeline.tidy_afterwards()
    set_aside, unusual = _unreported(chain, marks=not is_trial)
    faults = {"drops_accepted": set_aside, "fresh": _staleness(chain), _VOLUME: unusual}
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
        chain.log(unusual)
    metadata = {name: result.artifact.facts[name] for name in ("users", "rows")} | {
        "files": Serving(chain.lake, chain.name).lists_link,
        "preview": preview(result.artifact.scan("recommendations")),
    }
    if is_trial:
        metadata = {ONE_OFF_SETTINGS: chain.overrides, "unpublished": result.artifact.folder}
    yield materialized(chain, "recommendations", [result], metadata, checks)
    if errors := [fault for name, fault in faults.items() if fault and name != _VOLUME]:
        raise InputError("\n".join(errors))


def _unreported(chain: Chain, *, marks: bool) -> tuple[str, str]:
    """Of the files that no run has told of yet: those set aside, and those of an unusual size."""
    with Serving(chain.lake, chain.name).editing() as state:
        new = [
            drop
            for drop in (*state.set_aside_drops(), *state.admitted_drops())
            if (drop.fault or drop.note) and not drop.is_reported
        ]
        for drop in new:
            drop.is_reported = marks
    aside = [
        f"{drop.file} is set aside, and the lists are made without it. {drop.fault}"
        for drop in new
        if drop.fault
    ]
    remedy = f"Replace it, or if it is sound: winnowrec accept {chain.name} FILE"
    unusual = [f"{drop.file} is accepted. {drop.note}" for drop in new if not drop.fault]
    return "\n".join([*aside, remedy]) if aside else "", "\n".join(unusual)


def _staleness(chain: Chain) -> str:
    retrain, files = chain.dataset.retrain, chain.dataset.interaction_files(chain.folder)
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
