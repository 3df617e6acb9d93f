"""Search for simulated users: on test in both pools, and on validation, where choices are made."""

import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import polars as pl
import torch

from winnowrec.assets.training.loaded import Loaded
from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.records.stage_records import SimulationRecord
from winnowrec.data_lake.storage.store import Artifact, Lake
from winnowrec.models.device import computing
from winnowrec.models.features import REDUCED_FILE
from winnowrec.models.search.loop import Searcher
from winnowrec.models.search.methods import CATALOGUE, RATED, Strategy
from winnowrec.models.search.search_settings import SearchSettings
from winnowrec.models.search.simulation import Metrics, Simulation

_EARLIER = {"valid": ("train",), "test": ("train", "valid")}
_OF_A_LIST = ("hit_rate", "map", "ndcg")


@computing()
def simulate(
    lake: Lake,
    run: Artifact,
    content: Sequence[Artifact],
    strategy: Strategy,
    settings: SearchSettings,
    folder: Path,
    device: str,
) -> SimulationRecord:
    """Writes what each test user found, for paired tests."""
    loaded = Loaded(lake, run, device)
    inputs, searcher = loaded.inputs, Searcher(loaded.model, strategy, settings)
    parts = [np.load(part.folder / REDUCED_FILE) for part in content]
    vectors = np.hstack([np.zeros((len(inputs.items), 0), np.float32), *parts])
    shared = inputs.training_data, inputs.catalogue, torch.from_numpy(vectors).to(inputs.device)
    metrics: dict[tuple[str, str], Metrics] = {}
    found, seconds = [], {}
    for split, pool in (("valid", CATALOGUE), ("test", CATALOGUE), ("test", RATED)):
        started = time.perf_counter()
        simulation = Simulation(
            inputs.histories(*_EARLIER[split]), inputs.histories(split), *shared
        )
        simulated = simulation.run(searcher, pool, loaded.record.seed)
        seconds[split, pool] = time.perf_counter() - started
        if not simulated and pool == CATALOGUE:
            raise InputError(f"No user has a highly rated {split} row, so a search can find none.")
        if simulated:
            metrics[split, pool] = simulated.metrics
        if simulated and split == "test":
            users = inputs.users.ids.gather(simulated.users.numpy(force=True)).to_frame()
            liked_found = simulated.liked_found.numpy(force=True)
            found.append(users.with_columns(pool=pl.lit(pool), liked_found=liked_found))
    pl.concat(found).write_parquet(folder / "found.parquet")
    return SimulationRecord(
        valid_score=metrics["valid", CATALOGUE][settings.rounds, "liked_found"],
        seconds=seconds["test", CATALOGUE],
        metrics=[
            {"split": split} | row
            for split in _EARLIER
            for row in _summary(metrics[split, CATALOGUE], settings)
        ],
        rounds=[
            {"pool": pool, "round": number, "metric": metric, "value": value}
            | {"valid_value": metrics.get(("valid", pool), {}).get((number, metric))}
            for pool in (CATALOGUE, RATED)
            for (number, metric), value in metrics.get(("test", pool), {}).items()
        ],
    )


def _summary(metrics: Metrics, settings: SearchSettings) -> list[dict[str, Any]]:
    """One value for each metric: a count at the end, RMSE at the start, or the rounds' mean."""
    by_metric = defaultdict(list)
    for (_, metric), value in sorted(metrics.items()):
        by_metric[metric].append(value)
    picks = {"liked_found": max, "updates": max, "rmse": lambda values: values[0]}
    return [
        {"metric": metric, "k": settings.shown if metric in _OF_A_LIST else None}
        | {"value": picks.get(metric, fmean)(values)}  # type: ignore[operator]
        for metric, values in by_metric.items()
    ]
