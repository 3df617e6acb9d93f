"""The work of `contenders`, with torch."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import polars as pl
import torch
from safetensors.torch import load_file, save_file

from winnowrec.assets.training.fitting import described
from winnowrec.assets.training.model_inputs import ModelInputs
from winnowrec.data_lake.clock import now
from winnowrec.data_lake.storage.store import WEIGHTS, Artifact, Facts
from winnowrec.models.device import computing, pick_device
from winnowrec.models.recommenders import registry
from winnowrec.models.recommenders.base import Recommender
from winnowrec.models.training import trainer

_SEED = 0


@computing()
def judge(
    name: str,
    config: Mapping[str, Any],
    artifacts: Mapping[str, Artifact],
    checkpoint: Path,
    folder: Path,
    log: Callable[[str], None],
    device: str,
) -> Facts:
    inputs, model = _built(name, config, artifacts, device)
    whole = inputs.evaluator("valid")
    history = trainer.train(
        model, whole, _SEED, checkpoint, lambda epoch: log(described(epoch, whole))
    )
    window = whole.sampled()
    save_file(model.state_dict(), folder / WEIGHTS)
    metric, k = window.objective
    with torch.no_grad():
        scores = window.per_user(window.rank(model.scorer(), k), k)[metric]
    pl.DataFrame({"score": scores.numpy(force=True)}).write_parquet(folder / "scores.parquet")
    return {
        "best_epoch": history.best_epoch,
        "valid_score": scores.mean().item(),
        "objective": window.objective_name,
    }


@computing()
def refit(
    name: str,
    config: Mapping[str, Any],
    artifacts: Mapping[str, Artifact],
    judged: Artifact,
    checkpoint: Path,
    folder: Path,
    device: str,
) -> Facts:
    """Its part of a `RunRecord`."""
    inputs, model = _built(name, config, artifacts, device)
    chosen = load_file(judged.folder / WEIGHTS)
    history = trainer.refit(model, chosen, judged.facts["best_epoch"], _SEED, checkpoint)
    save_file(model.state_dict(), folder / WEIGHTS)
    return {key: judged.facts[key] for key in ("best_epoch", "valid_score")} | {
        "model": name,
        "config": config,
        "seed": _SEED,
        "device": inputs.device.type,
        "threads": torch.get_num_threads(),
        "seconds": history.seconds,
        "finished_at": now().isoformat(timespec="microseconds"),
        "inputs": {role: (part.stage, part.key) for role, part in artifacts.items()},
        "epochs": [],
        "metrics": [],
    }


def _built(
    name: str, config: Mapping[str, Any], artifacts: Mapping[str, Artifact], device: str
) -> tuple[ModelInputs, Recommender[Any]]:
    inputs, kind = ModelInputs(artifacts, pick_device(device)), registry.model_type(name)
    return inputs, trainer.build(
        kind, kind.config_type.model_validate(config), inputs.training_data, _SEED
    )
