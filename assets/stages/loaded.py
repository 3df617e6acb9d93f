"""A stored run's model, back in memory."""

from typing import Any

import polars as pl
from pydantic import ValidationError
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from winnowrec.data_lake.current import Current
from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.runs import RunRecord, all_runs
from winnowrec.data_lake.serving import Serving
from winnowrec.data_lake.store import Artifact, Lake
from winnowrec.models.device import pick_device
from winnowrec.models.recommenders import registry
from winnowrec.models.recommenders.base import Recommender
from winnowrec.models.training import build

from .fitting import WEIGHTS
from .model_inputs import ModelInputs


def serving_run(lake: Lake, dataset: str, model: str | None) -> Artifact:
    """The champion, if there is one and it is of `model`; else the latest evaluated run."""
    champion = Serving(lake, dataset).champion()
    if champion and model in (None, champion.facts["model"]):
        return champion
    return latest_run(lake, dataset, model)


def latest_run(lake: Lake, dataset: str, model: str | None) -> Artifact:
    """Runs on the current data and own settings come first, then the default model's."""
    if model:
        registry.model_type(model)
    runs = [
        run
        for run in all_runs(lake)
        if run.record.dataset == dataset
        and model in (None, run.record.model)
        and (run.artifact.folder / WEIGHTS).exists()
        and not run.record.noise
    ]
    if not runs:
        choice = f" --model {model}" if model else ""
        raise InputError(f"Nothing is trained for that yet. Run: winnowrec run {dataset}{choice}")
    return max(
        reversed(runs), key=lambda run: (run.is_current, run.record.model == registry.DEFAULT_MODEL)
    ).artifact


class Loaded:
    def __init__(self, lake: Lake, run: Artifact) -> None:
        self.record = record = RunRecord(**run.facts)
        artifacts = {name: lake.get(*place) for name, place in record.inputs.items()}
        for artifact in (run, *artifacts.values()):
            artifact.require_undamaged()
        self.latest = artifacts | Current(lake, record.dataset).artifacts()
        self.inputs = ModelInputs(artifacts, pick_device())
        kind, data = registry.model_type(record.model), self.inputs.training_data
        damaged = InputError(
            f"Run {record.run_id} is damaged, or its model has changed since. "
            f"Train it again: winnowrec run {record.dataset} --model {record.model}"
        )
        try:
            config = kind.config_type.model_validate(record.config)
        except ValidationError as error:
            raise damaged from error
        self.model: Recommender[Any] = build(kind, config, data, record.seed)
        try:
            self.model.load_state_dict(load_file(run.folder / WEIGHTS))
        except (RuntimeError, SafetensorError, FileNotFoundError) as error:
            raise damaged from error

    def on_offer(self, items: Artifact) -> Tensor:
        """Marks the model's items that `items` lists as available."""
        offered = items.read("offered" if items.has_table("offered") else "ids").to_series()
        return self.inputs.item_ids.is_in(offered.implode()).to_torch().to(self.inputs.device)

    def rows_of(self, user_id: str) -> pl.DataFrame:
        """All that the user has touched, in any split, then or since; oldest first."""
        then, now = self.inputs.artifacts["interactions"], self.latest["interactions"]
        mine = [rows.scan("interactions").filter(user_id=user_id) for rows in (then, now)]
        rows = pl.concat(mine).unique("item_id", keep="last", maintain_order=True).collect()
        if rows.is_empty():
            raise InputError(
                f"Unknown user {user_id!r} in {self.record.dataset}: not in the data, or "
                "outside its k-core. The table interactions lists the users."
            )
        return rows
