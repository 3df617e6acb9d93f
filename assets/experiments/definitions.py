"""The assets that are sweeps of trials. Each builds what it lacks, so that
`dagster asset materialize --select robustness` works on an empty lake."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import dagster as dg
import polars as pl

from winnowrec.assets.cache.code_digest import code_digest
from winnowrec.assets.cache.metadata import ONE_OFF_SETTINGS, markdown
from winnowrec.assets.cache.resource import OWN_ASSETS, Pipeline
from winnowrec.assets.ingest import ingestion
from winnowrec.assets.training.definitions import INPUTS
from winnowrec.data_lake.records.datasets import DatasetsFile
from winnowrec.data_lake.records.studies import Study, table_name
from winnowrec.data_lake.sql import catalog
from winnowrec.data_lake.storage.files import digest
from winnowrec.data_lake.storage.store import Lake

from .findings.parts import Section
from .findings.results import Results
from .findings.sections import experiment_section
from .searches import Searches
from .sweep import EXPERIMENTS, Sweep

_DESCRIPTIONS = {
    "robustness": "A row is one metric of one model under one kind and share of noise.",
    "ablation": "A row is one metric of a model without one of its parts or modalities.",
    "sensitivity": "A row is one metric of a model at one value of one setting.",
    "tuning": "A row is one trial of a search for hyperparameters, with its validation score.",
    "leaderboard": "A row is one metric of one model over seeds, tested against its best rival.",
    "searches": "A row is one metric of one round of a search method, on simulated users.",
}
_INPUTS = [*INPUTS, "user_neighbours", *OWN_ASSETS, "baselines"]
"""A model's clean trial is the very run of its own asset."""
_AFTER = {"after": dg.In(dg.Nothing)}


def has_experiments(job: dg.JobDefinition) -> bool:
    return not EXPERIMENTS.keys().isdisjoint(job.graph.node_names())


def _datasets(context: dg.OpExecutionContext, pipeline: Pipeline, name: str) -> list[str]:
    """A re-execution stays with the first run's, though the default may have changed since."""
    tag, run = f"winnowrec/{name}_datasets", context.run
    first = context.instance.get_run_by_id(run.root_run_id or run.run_id)
    if first and tag in first.tags:
        datasets = first.tags[tag].split()
        for dataset in datasets:  # a live database would give each step other rows
            pipeline.run_context(context, dataset).dataset.keep_mirrors()
        return datasets
    chosen = run.tags.get("dagster/partition")  # by a run that also has partitioned assets
    named = [chosen] if chosen else pipeline.experiment_settings(name).datasets
    datasets = list(dict.fromkeys(named)) or [DatasetsFile(Path(pipeline.folder)).default()]
    for dataset in datasets:
        ingestion.require_all_files(pipeline.run_context(context, dataset))
    context.instance.add_run_tags(run.run_id, {tag: " ".join(datasets)})
    return datasets


def _verdict(study: Study) -> str:
    name = f"{study.experiment} on {study.dataset}"
    if study.failures:
        table = table_name("failed_trials", study.overrides)
        return f"{name} is incomplete: {len(study.failures):,} of its trials failed. See {table}."
    return f"{name} is complete, and in the table {table_name(study.experiment, study.overrides)}."


def _findings(lake: Lake, studies: Sequence[Study]) -> dict[str, Any]:
    """As an asset's metadata."""
    metadata: dict[str, Any] = {}
    for study in studies:
        label = f"{study.dataset}, one-off" if study.overrides else study.dataset
        results = Results(lake, study.dataset, study.overrides)
        if section := experiment_section(results, study.experiment):
            for table in section.tables:
                metadata[f"{label}: {table.name}"] = markdown(table.rows)
            metadata |= plot_metadata(label, [section])
        if study.overrides:
            metadata[ONE_OFF_SETTINGS] = study.overrides
    return metadata


def plot_metadata(dataset: str, parts: Iterable[Section]) -> dict[str, Any]:
    return {
        f"{dataset}: plot of {plot.name}": dg.MetadataValue.md(f"![plot]({plot.url})")
        for section in parts
        for plot in section.plots
    }


def _experiment_asset(name: str) -> dg.AssetsDefinition:
    complete = dg.AssetCheckSpec(
        "complete", asset=name, description="Every trial ran, and none failed."
    )

    def sweep(context: dg.OpExecutionContext, pipeline: Pipeline) -> Sweep:
        return Sweep(
            pipeline.lake,
            f"{context.run.run_id}-{name}",
            _datasets(context, pipeline, name),
            lambda dataset: EXPERIMENTS[name](
                pipeline.run_context(context, dataset), pipeline.experiment_settings(name)
            ),
            pipeline.log(context),
        )

    # Steps pass no values: what they share is in the lake, which every worker must have anyway.
    @dg.op(
        name=f"plan_{name}",
        ins=dict.fromkeys(_INPUTS, dg.In(dg.Nothing)),
        out=dg.DynamicOut(dg.Nothing),
    )
    def plan(context: dg.OpExecutionContext, pipeline: Pipeline) -> Iterator[dg.DynamicOutput[Any]]:
        for number in range(sweep(context, pipeline).plan()):
            yield dg.DynamicOutput(None, mapping_key=f"{number:04}")

    @dg.op(name=f"{name}_trials", ins=_AFTER, out=dg.Out(dg.Nothing))
    def trials(context: dg.OpExecutionContext, pipeline: Pipeline) -> None:
        sweep(context, pipeline).run_step(int(str(context.get_mapping_key())))

    outputs = {"result": dg.Out(dg.Nothing), "check": dg.Out(dg.Nothing)}

    @dg.op(name=f"record_{name}", ins=_AFTER, out=outputs)
    def record(context: dg.OpExecutionContext, pipeline: Pipeline) -> Iterator[Any]:
        finished, log = sweep(context, pipeline).finish(), pipeline.log(context)
        catalog.publish(pipeline.lake)
        datasets = [study.dataset for study in finished.studies]
        failures = [{"dataset": s.dataset} | row for s in finished.studies for row in s.failures]
        metadata: dict[str, Any] = {
            "datasets": datasets,
            "trials": finished.trials,
            "trained": finished.trained,
            "failed": len(failures),
            "complete": not failures,
            "computed": finished.trained > 0,
            **_findings(pipeline.lake, finished.studies),
        }
        if failures:
            metadata["failed_trials"] = markdown(
                pl.DataFrame(failures)["dataset", "trial", "error"]
            )
        for study in finished.studies:
            log(_verdict(study))
        version = dg.DataVersion(digest([asdict(study) for study in finished.studies]))
        yield dg.Output(None, "result", metadata, version)
        yield dg.AssetCheckResult(
            passed=not failures,
            severity=dg.AssetCheckSeverity.WARN,
            metadata={
                key: metadata[key] for key in ("failed", ONE_OFF_SETTINGS) if key in metadata
            },
        )

    @dg.graph_asset(
        name=name,
        description=_DESCRIPTIONS[name],
        ins={upstream: dg.AssetIn(dagster_type=dg.Nothing) for upstream in _INPUTS},
        code_version=code_digest(EXPERIMENTS[name].__module__),
        check_specs=[complete],
        kinds={"pytorch"},
    )
    def asset(**upstreams: Any) -> Any:
        result, check = record(plan(**upstreams).map(trials).collect())
        return {"result": result, complete.get_python_identifier(): check}

    return asset


ASSETS = [_experiment_asset(name) for name in EXPERIMENTS if name != Searches.name]
SEARCHES = _experiment_asset(Searches.name)
