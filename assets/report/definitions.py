"""The report asset."""

from pathlib import Path

import dagster as dg

from winnowrec.assets.cache.experiment_settings import EXPERIMENT_SETTINGS
from winnowrec.assets.cache.metadata import Materialization
from winnowrec.assets.cache.resource import Pipeline
from winnowrec.assets.experiments.definitions import plot_metadata

from .writing import DEFAULT_FOLDER, write_report


@dg.asset(deps=list(EXPERIMENT_SETTINGS), kinds={"matplotlib"})
def report(context: dg.AssetExecutionContext, pipeline: Pipeline) -> Materialization:
    """One HTML file of all that has been run, with CSV and LaTeX tables. It trains nothing."""
    page, found = write_report(pipeline.lake, Path(pipeline.folder) / DEFAULT_FOLDER)
    pipeline.log(context)(f"The report is {page}")
    plots = {k: v for name, parts in found.items() for k, v in plot_metadata(name, parts).items()}
    return dg.MaterializeResult(metadata={"page": page, "computed": True, **plots})
