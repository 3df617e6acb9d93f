"""Put the assets together for one working folder."""

from pathlib import Path

import dagster as dg

from winnowrec.assets.experiments.definitions import ASSETS as EXPERIMENTS
from winnowrec.assets.experiments.definitions import SEARCHES
from winnowrec.assets.features.definitions import ASSETS as FEATURES
from winnowrec.assets.features.definitions import GRAPHS
from winnowrec.assets.ingest.definitions import ASSETS as INGEST
from winnowrec.assets.report.definitions import catalog, complete, report
from winnowrec.assets.retraining.definitions import ASSETS as SERVING
from winnowrec.assets.training.definitions import ASSETS as TRAINING
from winnowrec.data_lake.records.datasets import DatasetsFile

from .automation import RETRAIN, triggers
from .execution import build_executor
from .launchpad import pipeline_resource

_GROUPS = {"ingest": INGEST, "features": FEATURES, "graphs": GRAPHS, "training": TRAINING}
_UNPARTITIONED = "experiments"
_SWEEPS = {
    "robustness": "Train models on noisy content and noisy feedback.",
    "ablation": "Train models without each of their parts and modalities.",
    "sensitivity": "Train models while one hyperparameter at a time moves.",
    "tuning": "Search for hyperparameters on validation.",
    "leaderboard": "Compare models over several seeds, with significance tests.",
    "searches": "Compare the methods of interactive search on simulated users.",
}
CHAIN = dg.AssetSelection.groups(*_GROUPS)


def build_assets(folder: Path) -> list[dg.AssetsDefinition]:
    """All but the experiments have one partition for each dataset in datasets.toml."""
    datasets = dg.StaticPartitionsDefinition(DatasetsFile(folder).names())
    groups = _GROUPS | {"serving": [*SERVING, SEARCHES], _UNPARTITIONED: [*EXPERIMENTS, report]}

    def placed(asset: dg.AssetsDefinition, group: str) -> dg.AssetsDefinition:
        partitions = None if group == _UNPARTITIONED else datasets
        return asset.map_asset_specs(
            lambda spec: spec.replace_attributes(group_name=group, partitions_def=partitions)
        )

    unstored = dg.AssetsDefinition(specs=[catalog])
    return [unstored, *(placed(a, group) for group, assets in groups.items() for a in assets)]


def job_name(experiment: str) -> str:
    return f"{experiment}_sweep"


def build_defs(folder: Path) -> dg.Definitions:
    schedules, sensors = triggers(folder)
    chain = dg.define_asset_job("chain", CHAIN, description="From a dataset's files to its models.")
    sweeps = [dg.define_asset_job(job_name(n), n, description=text) for n, text in _SWEEPS.items()]
    return dg.Definitions(
        assets=build_assets(folder),
        asset_checks=[complete],
        jobs=[chain, *sweeps, RETRAIN],
        schedules=schedules,
        sensors=sensors,
        resources={"pipeline": pipeline_resource(folder)},
        executor=build_executor(folder),
    )
