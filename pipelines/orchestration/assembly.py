"""Put the assets together for one working folder."""

from pathlib import Path

import dagster as dg

from winnowrec.assets.cache.experiment_settings import EXPERIMENT_SETTINGS
from winnowrec.assets.cache.resource import Pipeline
from winnowrec.assets.experiments.definitions import ASSETS as EXPERIMENTS
from winnowrec.assets.experiments.definitions import SEARCHES
from winnowrec.assets.features.definitions import ASSETS as FEATURES
from winnowrec.assets.features.definitions import GRAPHS
from winnowrec.assets.ingest.definitions import ASSETS as INGEST
from winnowrec.assets.report.definitions import report
from winnowrec.assets.retraining.definitions import ASSETS as SERVING
from winnowrec.assets.training.definitions import ASSETS as TRAINING
from winnowrec.data_lake.records.datasets import DatasetsFile

from .automation import RETRAIN, triggers
from .execution import build_executor

_GROUPS = {"ingest": INGEST, "features": FEATURES, "graphs": GRAPHS, "training": TRAINING}
_UNPARTITIONED = "experiments"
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

    return [placed(asset, group) for group, assets in groups.items() for asset in assets]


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
