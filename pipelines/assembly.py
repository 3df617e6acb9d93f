"""Put the assets together for one working folder."""

from pathlib import Path

import dagster as dg

from winnowrec.assets import experiments, features, graphs, ingest, report, serving, training
from winnowrec.assets.resources import Pipeline
from winnowrec.assets.sweeps.settings import EXPERIMENT_SETTINGS
from winnowrec.data_lake.datasets import DatasetsFile

from .automation import RETRAIN, triggers
from .execution import build_executor

_GROUPS = {"ingest": ingest, "features": features, "graphs": graphs, "training": training}
_UNPARTITIONED = "experiments"
CHAIN = dg.AssetSelection.groups(*_GROUPS)


def build_assets(folder: Path) -> list[dg.AssetsDefinition]:
    """All but the experiments have one partition for each dataset in datasets.toml."""
    datasets = dg.StaticPartitionsDefinition(DatasetsFile(folder).names())
    groups = {group: module.ASSETS for group, module in _GROUPS.items()}
    groups |= {
        "serving": [*serving.ASSETS, experiments.SEARCHES],
        _UNPARTITIONED: [*experiments.ASSETS, report.report],
    }
    return [
        asset.map_asset_specs(
            lambda spec, group=group: spec.replace_attributes(
                group_name=group, partitions_def=None if group == _UNPARTITIONED else datasets
            )
        )
        for group, assets in groups.items()
        for asset in assets
    ]


def job_name(experiment: str) -> str:
    return f"{experiment}_sweep"


def build_defs(folder: Path) -> dg.Definitions:
    schedules, sensors = triggers(folder)
    return dg.Definitions(
        assets=build_assets(folder),
        jobs=[
            dg.define_asset_job(
                "chain", CHAIN, description="From a dataset's files to its models."
            ),
            *(dg.define_asset_job(job_name(name), name) for name in EXPERIMENT_SETTINGS),
            RETRAIN,
        ],
        schedules=schedules,
        sensors=sensors,
        resources={"pipeline": Pipeline(folder=str(folder))},
        executor=build_executor(folder),
    )
