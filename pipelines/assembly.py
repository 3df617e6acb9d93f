"""Put the assets together for one working folder."""

from pathlib import Path

import dagster as dg

from winnowrec.assets import features, graphs, ingest, training
from winnowrec.assets.resources import Pipeline
from winnowrec.data_lake.datasets import DatasetsFile

_GROUPS = {"ingest": ingest, "features": features, "graphs": graphs, "training": training}


def build_assets(folder: Path) -> list[dg.AssetsDefinition]:
    """Each with one partition for each dataset in the folder's datasets.toml."""
    datasets = dg.StaticPartitionsDefinition(DatasetsFile(folder).names())
    return [
        asset.map_asset_specs(
            lambda spec, group=group: spec.replace_attributes(
                group_name=group, partitions_def=datasets
            )
        )
        for group, module in _GROUPS.items()
        for asset in module.ASSETS
    ]


def build_defs(folder: Path) -> dg.Definitions:
    return dg.Definitions(
        assets=build_assets(folder),
        resources={"pipeline": Pipeline(folder=str(folder))},
        # Each stage already uses every core, and a process of its own would cost it seconds.
        executor=dg.in_process_executor,
    )
