"""Turn the lake's tables, with their text ids, into the tensors that models read."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
import torch

from winnowrec.data_lake.splits import FORECASTING
from winnowrec.data_lake.store import Artifact
from winnowrec.models.data import Modality, TrainingData
from winnowrec.models.evaluation import Evaluator
from winnowrec.models.features import REDUCED_FILE
from winnowrec.models.sparse import SparseMatrix

_TINY_CATALOGUE = 40


@dataclass(frozen=True)
class ModelInputs:
    artifacts: Mapping[str, Artifact]
    """By name: interactions, items, and each modality's features and graph, and any noisy rows."""
    device: torch.device

    @cached_property
    def rows(self) -> pl.DataFrame:
        """The interactions of users who have training rows; nobody else can be scored."""
        rows = self.artifacts["interactions"].read("interactions")
        return rows.filter((pl.col("split") == "train").any().over("user_id"))

    @cached_property
    def user_ids(self) -> pl.Series:
        return self.rows["user_id"].unique().sort()

    @cached_property
    def item_ids(self) -> pl.Series:
        return self.artifacts["items"].read("ids").to_series()

    @cached_property
    def _clean_train(self) -> pl.DataFrame:
        return self.rows.filter(pl.col("split") == "train")

    @cached_property
    def training_data(self) -> TrainingData:
        noisy = self.artifacts.get("noisy_interactions")
        train = noisy.read("training") if noisy else self._clean_train
        modalities = [name.partition("/")[2] for name in self.artifacts if "/" in name]
        return TrainingData(
            likes=self._by_user(train.filter("is_positive")),
            seen=self._by_user(train),
            modalities={modality: self._modality(modality) for modality in modalities},
            forecasting=self.artifacts["interactions"].facts["split_method"] in FORECASTING,
        )

    def evaluator(self, split: str) -> Evaluator:
        """The same under any noise: the users scored, their targets and the items masked."""
        targets = self._by_user(self.rows.filter("is_positive", pl.col("split") == split))
        catalogue = self.artifacts["items"].read("items", "has_interactions").to_series()
        # In a tiny catalogue every list of 20 holds every target, and only the order can differ.
        objective = ("ndcg" if catalogue.sum() < _TINY_CATALOGUE else "recall", 20)
        ranked = catalogue.to_torch().to(self.device)
        return Evaluator(targets, self._by_user(self._clean_train), ranked, objective)

    def indices(self, ids: pl.Series, known: pl.Series) -> torch.Tensor:
        """The place of each id among the sorted `known` ones."""
        return ids.cast(pl.Enum(known)).to_physical().cast(pl.Int64).to_torch().to(self.device)

    def _by_user(self, rows: pl.DataFrame) -> SparseMatrix:
        return SparseMatrix.from_entries(
            self.indices(rows["user_id"], self.user_ids),
            self.indices(rows["item_id"], self.item_ids),
            (len(self.user_ids), len(self.item_ids)),
        )

    def _modality(self, modality: str) -> Modality:
        vectors = np.load(self.artifacts[f"{modality}_features"].folder / REDUCED_FILE)
        edges = self.artifacts[f"item_graphs/{modality}"].read("item_neighbours")
        neighbours = SparseMatrix.from_entries(
            self.indices(edges["item_id"], self.item_ids),
            self.indices(edges["neighbour_id"], self.item_ids),
            (len(self.item_ids), len(self.item_ids)),
            edges["similarity"].to_torch().to(self.device),
        )
        return Modality(torch.from_numpy(vectors).to(self.device), neighbours)
