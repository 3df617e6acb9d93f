"""One list, for a user or a basket, from a stored run."""

from collections.abc import Sequence
from typing import Any

import polars as pl
import torch
from pydantic import ValidationError
from safetensors import SafetensorError
from safetensors.torch import load_file

from winnowrec.data_lake.current import Current
from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.runs import Run, all_runs
from winnowrec.data_lake.store import Lake
from winnowrec.models.device import pick_device
from winnowrec.models.evaluation import Scorer
from winnowrec.models.ranking import top_k
from winnowrec.models.recommenders import registry
from winnowrec.models.recommenders.base import BasketRecommender, Recommender
from winnowrec.models.sparse import SparseMatrix
from winnowrec.models.training import build

from .fitting import WEIGHTS
from .model_inputs import ModelInputs


def latest_run(lake: Lake, dataset: str, model: str | None) -> Run:
    """Runs on the current data and own settings come first, then the default model's."""
    if model:
        registry.model_type(model)
    runs = [
        run
        for run in all_runs(lake)
        if run.record.dataset == dataset
        and model in (None, run.record.model)
        and WEIGHTS in run.artifact.files
    ]
    if not runs:
        choice = f" --model {model}" if model else ""
        raise InputError(f"Nothing is trained for that yet. Run: winnowrec run {dataset}{choice}")
    return max(
        reversed(runs), key=lambda run: (run.is_current, run.record.model == registry.DEFAULT_MODEL)
    )


class Recommending:
    def __init__(self, lake: Lake, run: Run) -> None:
        self.record = run.record
        artifacts = {name: lake.get(*place) for name, place in run.record.inputs.items()}
        self.latest = artifacts | Current(lake, run.record.dataset).artifacts()
        self.inputs = ModelInputs(artifacts, pick_device())
        model_type = registry.model_type(run.record.model)
        data = self.inputs.training_data
        try:
            config = model_type.config_type.model_validate(run.record.config)
            self.model: Recommender[Any] = build(model_type, config, data, run.record.seed)
            self.model.load_state_dict(load_file(run.artifact.folder / WEIGHTS))
        except (ValidationError, RuntimeError, SafetensorError) as error:
            raise InputError(
                f"Run {run.record.run_id} is damaged, or its model has changed since. "
                f"Train it again: winnowrec run {run.record.dataset} --model {run.record.model}"
            ) from error

    @torch.no_grad()
    def for_user(self, user_id: str, k: int) -> pl.DataFrame:
        """Leaves out all that the user has touched, in any split, then or since."""
        then, now = self.inputs.artifacts["interactions"], self.latest["interactions"]
        mine = [
            rows.scan("interactions").filter(pl.col("user_id") == user_id) for rows in (then, now)
        ]
        history = pl.concat(mine).unique("item_id", keep="last", maintain_order=True).collect()
        if history.is_empty():
            raise InputError(
                f"Unknown user {user_id!r} in {self.record.dataset}: not in the data, or "
                "outside its k-core. The table interactions lists the users."
            )
        history = history.filter(pl.col("item_id").is_in(self.inputs.item_ids.implode()))
        if isinstance(self.model, BasketRecommender):
            score = self._basket_scorer(history.filter("is_positive")["item_id"])
        elif (row := self.inputs.user_ids.index_of(user_id)) is not None:
            scorer = self.model.scorer()
            score = lambda rows: scorer(rows + row)  # noqa: E731
        else:
            raise InputError(
                f"{self.record.model} had no training rows of user {user_id!r}. "
                f"Use --model {registry.DEFAULT_MODEL}, which needs none."
            )
        return self._list(score, history["item_id"], k)

    @torch.no_grad()
    def for_basket(self, item_ids: Sequence[str], k: int) -> pl.DataFrame:
        """`item_ids` are oldest first."""
        basket = pl.Series(item_ids, dtype=pl.String).unique(maintain_order=True)
        for item_id in basket.filter(~basket.is_in(self.inputs.item_ids.implode())):
            raise InputError(
                f"Unknown item {item_id!r} in {self.record.dataset}. The table items lists them."
            )
        return self._list(self._basket_scorer(basket), basket, k)

    def _basket_scorer(self, item_ids: pl.Series) -> Scorer:
        if not isinstance(self.model, BasketRecommender):
            raise InputError(
                f"{self.record.model} ranks only for users that it was trained on. "
                f"Use --model {registry.DEFAULT_MODEL} for a basket."
            )
        score, basket = self.model.basket_scorer(), self._one_row(item_ids)
        return lambda rows: score(basket)

    def _one_row(self, item_ids: pl.Series) -> SparseMatrix:
        items = self.inputs.indices(item_ids, self.inputs.item_ids)
        return SparseMatrix.from_entries(torch.zeros_like(items), items, (1, self.model.data.items))

    def _list(self, score: Scorer, left_out: pl.Series, k: int) -> pl.DataFrame:
        only_row = torch.zeros(1, dtype=torch.long, device=self.inputs.device)
        items, scores = top_k(
            score, only_row, min(k, self.model.data.items), self._one_row(left_out)
        )
        titles = self.latest["items"].read("items", "item_id", "title")
        found = self.inputs.item_ids.gather(items[items >= 0].numpy(force=True)).to_frame()
        found = found.join(titles, on="item_id", how="left", maintain_order="left")
        return found.with_columns(score=scores[items >= 0].numpy(force=True)).with_row_index(
            "rank", 1
        )
