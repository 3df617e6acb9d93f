"""A stored run's model, back in memory."""

from collections.abc import Iterable, Mapping
from typing import Any

import polars as pl
from pydantic import ValidationError
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.prepare.summaries import whole_histories
from winnowrec.data_lake.records.list_kinds import Kind
from winnowrec.data_lake.records.runs import RunRecord, all_runs
from winnowrec.data_lake.records.serving import Serving
from winnowrec.data_lake.records.stage_records import ListsRecord
from winnowrec.data_lake.storage.current import Current
from winnowrec.data_lake.storage.store import WEIGHTS, Artifact, Lake
from winnowrec.models.device import computing, pick_device
from winnowrec.models.ranking.stored_lists import StoredLists
from winnowrec.models.recommenders import registry
from winnowrec.models.recommenders.base import Recommender
from winnowrec.models.training.trainer import build

from .model_inputs import ModelInputs
from .stored_counts import StoredCounts


def serving_run(lake: Lake, dataset: str, model: str | None) -> Artifact:
    """The champion, if it is of `model` or built on it; else the latest evaluated run."""
    if champion := Serving(lake, dataset).champion():
        name = RunRecord.of(champion).model
        if model in (None, name) or model == _base_of(name):
            return champion
    return latest_run(lake, dataset, model)


def _base_of(model: str) -> str | None:
    return registry.model_type(model).trains_as if model in registry.registered() else None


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
    runs.sort(key=lambda run: (run.is_current, run.record.model == registry.DEFAULT_MODEL))
    return runs[-1].artifact


class Loaded:
    @computing()
    def __init__(self, lake: Lake, run: Artifact, device: str, model: str | None = None) -> None:
        """`model` may name the one that the run's is built on, to load that part alone."""
        self.record = record = RunRecord.of(run)
        self.artifacts = artifacts = lake.get_all(record.inputs)
        for artifact in (run, *artifacts.values()):
            artifact.require_undamaged()
        name = model or record.model
        self.lake, counts = lake, StoredCounts(lake, record, name)
        self.inputs = ModelInputs(artifacts, pick_device(device), counts)
        has_weights = (run.folder / WEIGHTS).exists()
        self.model = self._trained(run, name) if has_weights else self._as_it_listed(run)

    @property
    def latest(self) -> dict[str, Artifact]:
        """The dataset's current results, or where it has none, those that the model read."""
        return {**self.artifacts, **Current(self.lake, self.record.dataset).artifacts()}

    def is_stored(self) -> bool:
        """Not once what it was loaded from has been cleared away."""
        return all(part.folder.exists() for part in self.artifacts.values())

    def _trained(self, run: Artifact, name: str) -> Recommender[Any]:
        record, kind = self.record, registry.model_type(name)

        def own(values: Mapping[str, Any], names: Iterable[str]) -> Mapping[str, Any]:
            return values if name == record.model else {n: values[n] for n in names if n in values}

        damaged = InputError(
            f"Run {record.run_id} is damaged, or its model has changed since. "
            f"Train it again: winnowrec run {record.dataset} --model {record.model}"
        )
        try:
            config = kind.config_type.model_validate(
                own(record.config, kind.config_type.model_fields)
            )
        except ValidationError as error:
            raise damaged from error
        model = build(kind, config, self.inputs.training_data, record.seed)
        try:
            model.load_state_dict(own(load_file(run.folder / WEIGHTS), model.state_dict()))
        except (RuntimeError, SafetensorError) as error:
            raise damaged from error
        return model

    def _as_it_listed(self, run: Artifact) -> Recommender[Any]:
        """A champion whose weights went with a forgotten person serves on until the next."""
        lists, inputs = Serving(self.lake, self.record.dataset).lists(), self.inputs
        if not lists or ListsRecord.of(lists).champion != run.key:
            raise InputError(
                f"Run {self.record.run_id} lost its weights when a person was forgotten. "
                f"Train another: winnowrec run {self.record.dataset}"
            )
        tables = [kind.table for kind in Kind if kind.is_for_users and lists.has_table(kind.table)]
        rows = pl.concat(map(lists.read, tables)).unique(["user_id", "item_id"])
        rows = rows.filter(inputs.users.has("user_id"))
        return StoredLists(inputs.training_data, inputs.by_user(rows, rows["score"]))

    def on_offer(self, items: Artifact) -> Tensor:
        """Marks the model's items that `items` lists as available."""
        offered = items.read("offered").to_series()
        return self.inputs.tensor(self.inputs.items.ids.is_in(offered.implode()))

    def rows_of(self, user_id: str) -> pl.DataFrame:
        """All that the user has touched, in any split, then or since; oldest first."""
        then, now = self.artifacts["interactions"], self.latest["interactions"]
        mine = [whole_histories(rows).filter(user_id=user_id) for rows in (then, now)]
        rows = (
            pl.concat(mine, how="diagonal")
            .unique("item_id", keep="last", maintain_order=True)
            .collect()
        )
        if rows.is_empty():
            raise InputError(
                f"Unknown user {user_id!r} in {self.record.dataset}: not in the data, or "
                "outside its k-core. The table interactions lists the users."
            )
        return rows
