"""The report asset, and how an experiment's tables and plots reach the Dagster UI."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import dagster as dg

from winnowrec.data_lake.store import Lake
from winnowrec.data_lake.studies import Study

from .reporting import Materialization, preview
from .reports.parts import Section
from .reports.results import Results
from .reports.sections import experiment_section
from .reports.writing import DEFAULT_FOLDER, write_report
from .resources import Pipeline
from .sweeps.settings import EXPERIMENT_SETTINGS

ONE_OFF_SETTINGS = "one-off settings"
"""The metadata that marks a materialization as not of the dataset's own settings."""


@dg.asset(deps=list(EXPERIMENT_SETTINGS), kinds={"matplotlib"})
def report(context: dg.AssetExecutionContext, pipeline: Pipeline) -> Materialization:
    """One HTML file of all that has been run, with CSV and LaTeX tables. It trains nothing."""
    page, found = write_report(pipeline.lake, Path(pipeline.folder) / DEFAULT_FOLDER)
    pipeline.log(context)(f"The report is {page}")
    plots = {k: v for name, parts in found.items() for k, v in _plots(name, parts).items()}
    return dg.MaterializeResult(metadata={"page": page, "computed": True, **plots})


def findings(lake: Lake, studies: Sequence[Study]) -> dict[str, Any]:
    """As an asset's metadata."""
    metadata: dict[str, Any] = {}
    for study in studies:
        label = f"{study.dataset}, one-off" if study.overrides else study.dataset
        results = Results(lake, study.dataset, study.overrides)
        if section := experiment_section(results, study.experiment):
            for table in section.tables:
                metadata[f"{label}: {table.name}"] = preview(table.rows.lazy(), len(table.rows))
            metadata |= _plots(label, [section])
        if study.overrides:
            metadata[ONE_OFF_SETTINGS] = study.overrides
    return metadata


def _plots(dataset: str, parts: Iterable[Section]) -> dict[str, Any]:
    return {
        f"{dataset}: plot of {plot.name}": dg.MetadataValue.md(f"![plot]({plot.address})")
        for section in parts
        for plot in section.plots
    }
