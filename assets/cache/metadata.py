"""What every asset does with its stage's results: publish them, and describe them to Dagster."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import dagster as dg
import polars as pl

from winnowrec.data_lake.sql import catalog
from winnowrec.data_lake.storage.files import digest

from .checks import FailedCheckError
from .context import Result, RunContext
from .resource import Pipeline

ONE_OFF_SETTINGS = "one-off settings"
"""The metadata that marks a materialization as not of the dataset's own settings."""
_PREVIEW_ROWS, _PREVIEW_CHARACTERS = 8, 80

if TYPE_CHECKING:
    Materialization = dg.MaterializeResult[None]
else:  # Dagster takes only the bare class as the return type of an asset with checks
    Materialization = dg.MaterializeResult


def stage_asset(
    name: str,
    stage: Callable[[RunContext], Result],
    table: str | None = None,
    checks: Mapping[str, str] = {},
    **options: Any,
) -> dg.AssetsDefinition:
    """An asset of one result, with a preview of `table`. `checks` describes the stage's own."""
    specs = [dg.AssetCheckSpec(c, asset=name, description=checks[c], blocking=True) for c in checks]

    def outcomes(faults: Mapping[str, int]) -> Iterator[dg.AssetCheckResult]:
        for check, count in faults.items():
            yield dg.AssetCheckResult(check_name=check, passed=not count, metadata={"rows": count})

    def asset(context: dg.AssetExecutionContext, pipeline: Pipeline) -> Iterator[Any]:
        run_context = pipeline.run_context(context)
        try:
            result = stage(run_context)
        except FailedCheckError as error:
            yield from outcomes(error.faults if error.asset == name else {})
            raise
        shown = {"preview": preview(result.artifact.scan(table))} if table else {}
        yield outcome(run_context, name, [result], result.artifact.facts | shown)
        yield from outcomes(dict.fromkeys(checks, 0))  # the stage stores only what passes

    made: dg.AssetsDefinition = dg.asset(name=name, check_specs=specs, **options)(asset)
    return made


def materialized(
    run_context: RunContext,
    name: str,
    results: Iterable[Result],
    metadata: Mapping[str, Any],
    one_off: bool | None = None,
) -> Materialization:
    """Its `outcome`, once the catalog shows it."""
    catalog.publish(run_context.lake)
    return outcome(run_context, name, results, metadata, one_off)


def outcome(
    run_context: RunContext,
    name: str,
    results: Iterable[Result],
    metadata: Mapping[str, Any],
    one_off: bool | None = None,
) -> Materialization:
    """Alone, for the many quick assets: the catalog waits for a later one, or for the run's end.

    Unless `one_off` says, it is one if this run's settings have set any result apart.
    """
    results = list(results)
    computed = any(result.computed for result in results)
    run_context.log(f"{name}: {'computed' if computed else 'cached'}")
    if any(map(run_context.is_one_off, results)) if one_off is None else one_off:
        metadata = {**metadata, ONE_OFF_SETTINGS: dict(run_context.overrides)}
    return dg.MaterializeResult(
        asset_key=name,
        metadata={**metadata, "computed": computed},
        data_version=dg.DataVersion(digest([result.artifact.key for result in results])),
    )


def preview(rows: pl.LazyFrame) -> dg.MetadataValue[Any]:
    """The first rows, with long texts cut."""
    return markdown(rows.head(_PREVIEW_ROWS).collect(), _PREVIEW_CHARACTERS)


def markdown(table: pl.DataFrame, most_characters: int | None = None) -> dg.MetadataValue[Any]:
    """A table in which people's text is only text."""

    def cell(value: object) -> str:
        text = "" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)
        return re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", " ".join(text.split())[:most_characters])

    lines = [table.columns, ["---"] * table.width, *(map(cell, row) for row in table.rows())]
    return dg.MetadataValue.md("\n".join(f"| {' | '.join(line)} |" for line in lines))
