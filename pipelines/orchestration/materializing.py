"""Materialize some assets and their upstreams: the chain in this process, then any experiments."""

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import dagster as dg

from winnowrec.assets.cache.experiment_settings import EXPERIMENT_SETTINGS, NAMES
from winnowrec.assets.cache.resource import DEFAULT_BASELINES, OWN_ASSETS, Pipeline
from winnowrec.assets.experiments.subjects import Subject
from winnowrec.data_lake.errors import InputError, SetAsideError, unknown
from winnowrec.models.recommenders import registry

from .assembly import CHAIN, build_assets
from .automation import REMADE_BY_CHAMPION, report_failure
from .execution import execution_settings
from .sweeping import run_experiment

# Progress reaches people through the logger `winnowrec`, and errors as exceptions.
_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
_REPORT = "report"
_SERVED = dg.AssetSelection.assets("champion", "recommendations")


def materialize(
    folder: Path,
    dataset: str,
    models: Sequence[str],
    select: Sequence[str],
    seeds: Sequence[int] | None,
    settings: Mapping[str, Any],
    preset: str | None,
) -> dict[str, Mapping[str, Any]]:
    """The metadata of each materialized asset, by its name."""
    sweeps = [name for name in dict.fromkeys(select) if name in EXPERIMENT_SETTINGS]
    of_sweeps = {name: value for name, value in settings.items() if name in NAMES}
    if of_sweeps and not sweeps:
        raise InputError(f"{min(of_sweeps)} is a setting of experiments. Name one with --select.")
    trained = list(dict.fromkeys(Subject(name).model for name in models))
    config: dict[str, Any] = {
        "folder": str(folder),
        "settings": {name: value for name, value in settings.items() if name not in NAMES},
        "experiments": ({"models": list(models)} if models else {}) | of_sweeps,
        "preset": preset or "",
        "seeds": None if seeds is None else list(dict.fromkeys(seeds)),
        "baselines": [m for m in trained if m not in OWN_ASSETS] or DEFAULT_BASELINES,
    }
    pipeline = Pipeline(**config)
    pipeline.checked_context(dataset)
    assets = build_assets(folder)
    names = [key.to_user_string() for asset in assets if asset.is_executable for key in asset.keys]
    for name in set(select) - set(names):
        raise unknown("asset", name, names)

    def in_process(selection: dg.AssetSelection) -> list[dg.AssetMaterialization]:
        return _in_process(assets, selection, pipeline, dataset)

    made, stages = [], [name for name in select if name not in (*sweeps, _REPORT)]
    try:
        if stages or not select or (models and not sweeps):
            serves = not (settings.keys() - {"device"} or preset or seeds or select or models)
            chosen = CHAIN | _SERVED if serves else _selection([] if sweeps else trained, stages)
            try:
                made += in_process(chosen)
            except SetAsideError:
                if serves:  # no model is evaluated, but the lists go on from the other files
                    in_process(_SERVED)
                raise
        for name in sweeps:
            run_config = _sweep_config(pipeline, config, name, dataset)
            made += run_experiment(folder, name, dataset, run_config)
        if _REPORT in select:  # it shows the experiments that have been run, and starts none
            made += in_process(dg.AssetSelection.assets(_REPORT))
    except dg.DagsterExecutionInterruptedError, KeyboardInterrupt:
        logging.getLogger("winnowrec").info("Stopped. The same command goes on from here.")
        raise KeyboardInterrupt from None
    return {
        one.asset_key.to_user_string(): {name: item.value for name, item in one.metadata.items()}
        for one in made
    }


def _sweep_config(
    pipeline: Pipeline, config: dict[str, Any], name: str, dataset: str
) -> dict[str, Any]:
    execution = execution_settings(Path(pipeline.folder), *pipeline.experiment_layers())
    chosen = {"experiments": config["experiments"] | {f"{name}.datasets": [dataset]}}
    return _QUIET | {
        "resources": {"pipeline": {"config": config | chosen}},
        "execution": {"config": execution.model_dump(exclude_none=True)},
    }


def _in_process(
    assets: list[dg.AssetsDefinition],
    selection: dg.AssetSelection,
    pipeline: Pipeline,
    dataset: str,
) -> list[dg.AssetMaterialization]:
    is_partitioned = bool((selection & (CHAIN | _SERVED)).resolve(assets))
    try:
        result = dg.materialize(
            assets,
            selection=selection,
            resources={"pipeline": pipeline},
            partition_key=dataset if is_partitioned else None,
            run_config=_QUIET,
            instance=dg.DagsterInstance.get() if os.environ.get("DAGSTER_HOME") else None,
        )
    except Exception as error:
        if (selection & _SERVED).resolve(assets) and not isinstance(error, SetAsideError):
            report_failure(Path(pipeline.folder), dataset, str(error))
        if isinstance(error, dg.DagsterResourceFunctionError):
            raise error.user_exception from None
        raise
    return [event.materialization for event in result.get_asset_materialization_events()]


def _selection(models: Sequence[str], select: Sequence[str]) -> dg.AssetSelection:
    """With those upstreams that they will read, of all that they may."""
    if not models and not select:
        return CHAIN
    assets, kinds = dg.AssetSelection.assets, [registry.model_type(model) for model in models]
    is_read = {
        "items": bool(models),
        "item_graphs": "baselines" in select or any(kind.reads_content for kind in kinds),
        "user_neighbours": any(kind.reads_neighbours for kind in kinds),
    }
    trainers = (model if model in OWN_ASSETS else "baselines" for model in models)
    named = assets(*select, *trainers, *filter(is_read.get, is_read))
    for_serving = (named & _SERVED).upstream() - REMADE_BY_CHAMPION
    return named | for_serving | (named - _SERVED - assets("baselines")).upstream()
