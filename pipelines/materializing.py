"""Materialize some assets and their upstreams in this process."""

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import dagster as dg
from dagster._core.errors import DagsterAssetCheckFailedError

from winnowrec.assets.resources import DEFAULT_BASELINES, OWN_ASSETS, Pipeline
from winnowrec.data_lake.errors import InputError, unknown
from winnowrec.models.recommenders import registry

from .assembly import build_assets

# Progress reaches people through the logger `winnowrec`, and errors as exceptions.
_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def materialize(
    folder: Path,
    dataset: str,
    *,
    models: Sequence[str],
    select: Sequence[str],
    seeds: Sequence[int],
    settings: Mapping[str, Any],
    preset: str | None,
) -> dict[str, Mapping[str, Any]]:
    """The metadata of each materialized asset, by its name."""
    others = [model for model in dict.fromkeys(models) if model not in OWN_ASSETS]
    pipeline = Pipeline(
        folder=str(folder),
        settings=dict(settings),
        preset=preset or "",
        seeds=list(dict.fromkeys(seeds)),
        baselines=others or DEFAULT_BASELINES,
    )
    pipeline.checked_chain(dataset)
    assets = build_assets(folder)
    names = [key.to_user_string() for asset in assets for key in asset.keys]
    for name in set(select) - set(names):
        raise unknown("asset", name, names)
    instance = dg.DagsterInstance.get() if os.environ.get("DAGSTER_HOME") else None
    try:
        result = dg.materialize(
            assets,
            selection=_selection(models, select),
            resources={"pipeline": pipeline},
            partition_key=dataset,
            run_config=_QUIET,
            instance=instance,
        )
    except dg.DagsterExecutionInterruptedError:
        logging.getLogger("winnowrec").info("Stopped. The same command goes on from here.")
        raise KeyboardInterrupt from None
    except DagsterAssetCheckFailedError as error:
        raise InputError(f"{error} Check the dataset's files and encoders.") from error
    events = (event.materialization for event in result.get_asset_materialization_events())
    return {
        event.asset_key.to_user_string(): {
            name: item.value for name, item in event.metadata.items()
        }
        for event in events
    }


def _selection(models: Sequence[str], select: Sequence[str]) -> dg.AssetSelection:
    if not models and not select:
        return dg.AssetSelection.all()
    trainers = {model if model in OWN_ASSETS else "baselines" for model in models}
    if select or any(registry.model_type(model).reads_content for model in models):
        return dg.AssetSelection.assets(*trainers, *select).upstream()
    return dg.AssetSelection.assets("items").upstream() | dg.AssetSelection.assets(*trainers)
