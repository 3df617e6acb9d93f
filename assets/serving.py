"""The serving assets, but for `searches`, which is a sweep."""

import time
from collections.abc import Iterator

import dagster as dg
import polars as pl

from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.serving import Serving

from .reporting import Materialization, materialized, preview
from .resources import Pipeline
from .retraining import publishing
from .stages.chain import Chain

_SHOWN_DECISIONS = 8
_CHECKS = {
    "drops_accepted": "No file has been set aside since the last run.",
    "fresh": "The newest file is younger than the dataset's fresh_hours.",
}


@dg.asset(
    deps=["interactions", "items", "text_features", "image_features", "category_features"],
    code_version=publishing.code(),
    kinds={"pytorch"},
)
def champion(context: dg.AssetExecutionContext, pipeline: Pipeline) -> Materialization:
    """The model that serves, refitted on all rows. A row is one decision of the two gates."""
    chain = pipeline.chain(context)
    result = publishing.champion(chain)
    decisions = Serving(chain.lake, chain.name).state().decisions[-_SHOWN_DECISIONS:]
    metadata = {name: result.artifact.facts[name] for name in ("model", "run_id", "valid_score")}
    metadata["decisions"] = preview(pl.LazyFrame([made.model_dump() for made in decisions]))
    return materialized(chain, "champion", [result], metadata)


@dg.asset(
    deps=[champion],
    code_version=publishing.code(),
    kinds={"pytorch"},
    check_specs=[
        dg.AssetCheckSpec(name, asset="recommendations", description=text)
        for name, text in _CHECKS.items()
    ],
)
def recommendations(
    context: dg.AssetExecutionContext, pipeline: Pipeline
) -> Iterator[Materialization]:
    """A row is one place in a served list. A failed check fails the run, after publishing."""
    chain = pipeline.chain(context)
    result, serving = publishing.recommendations(chain), Serving(chain.lake, chain.name)
    faults = {"drops_accepted": _newly_set_aside(serving), "fresh": _staleness(chain)}
    checks = [
        dg.AssetCheckResult(check_name=name, passed=not fault, description=fault or None)
        for name, fault in faults.items()
    ]
    metadata = {name: result.artifact.facts[name] for name in ("users", "rows")} | {
        "files": serving.lists_link,
        "preview": preview(result.artifact.scan("recommendations")),
    }
    yield materialized(chain, "recommendations", [result], metadata, checks)
    if any(faults.values()):
        raise InputError("\n".join(filter(None, faults.values())))


def _newly_set_aside(serving: Serving) -> str:
    with serving.editing() as state:
        new = [drop for drop in state.drops if drop.fault and not drop.is_reported]
        for drop in new:
            drop.is_reported = True
    lines = [
        f"{drop.file} is set aside, and the lists are made without it. {drop.fault}" for drop in new
    ]
    remedy = f"Replace it, or if it is sound: winnowrec accept {serving.dataset} FILE"
    return "\n".join([*lines, remedy]) if lines else ""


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
