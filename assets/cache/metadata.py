"""What every asset does with its stage's results: publish them, and describe them to Dagster."""

import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import dagster as dg
import polars as pl

from winnowrec.data_lake.sql import catalog
from winnowrec.data_lake.storage.files import digest

from .context import Result, RunContext

ONE_OFF_SETTINGS = "one-off settings"
"""The metadata that marks a materialization as not of the dataset's own settings."""
_PREVIEW_ROWS, _PREVIEW_CHARACTERS = 8, 80

if TYPE_CHECKING:
    Materialization = dg.MaterializeResult[None]
else:  # Dagster takes only the bare class as the return type of an asset with checks
    Materialization = dg.MaterializeResult


def materialized(
    run_context: RunContext,
    name: str,
    results: Iterable[Result],
    metadata: Mapping[str, Any],
    checks: Iterable[dg.AssetCheckResult] = (),
) -> Materialization:
    results = list(results)
    catalog.publish(run_context.lake)
    computed = any(result.computed for result in results)
    run_context.log(f"{name}: {'computed' if computed else 'cached'}")
    return dg.MaterializeResult(
        asset_key=name,
        metadata={**metadata, "computed": computed},
        data_version=dg.DataVersion(digest([result.artifact.digest for result in results])),
        check_results=list(checks),
    )


def blocking_check(asset: str, name: str, description: str) -> dg.AssetCheckSpec:
    return dg.AssetCheckSpec(name, asset=asset, description=description, blocking=True)


def check_result(name: str, faults: int) -> dg.AssetCheckResult:
    return dg.AssetCheckResult(check_name=name, passed=faults == 0, metadata={"faults": faults})


def preview(rows: pl.LazyFrame, limit: int = _PREVIEW_ROWS) -> dg.MetadataValue[Any]:
    """The first rows as a Markdown table in which people's text is only text."""
    table = rows.head(limit).collect()
    lines = [table.columns, ["---"] * table.width, *(map(_cell, row) for row in table.rows())]
    return dg.MetadataValue.md("\n".join(f"| {' | '.join(line)} |" for line in lines))


def _cell(value: object) -> str:
    text = "" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)
    return re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", " ".join(text.split())[:_PREVIEW_CHARACTERS])
