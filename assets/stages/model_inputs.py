"""Turn the lake's tables, with their text ids, into the tensors that models read."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
import torch

from winnowrec.data_lake.interactions import default_threshold
from winnowrec.data_lake.splits import FORECASTING
from winnowrec.data_lake.store import Artifact
from winnowrec.models.data import Modality, TrainingData
from winnowrec.models.evaluation import Evaluator, HeldOutRatings
from winnowrec.models.features import REDUCED_FILE
from winnowrec.models.histories import Histories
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
            likes=self.by_user(train.filter("is_positive")),
            seen=self.by_user(train),
            modalities={modality: self._modality(modality) for modality in modalities},
            forecasting=self.artifacts["interactions"].facts["split_method"] in FORECASTING,
            ratings=self._rated(train).values,
            like_threshold=self._like_threshold,
            user_neighbours=self._user_neighbours,
            like_seconds=self._like_seconds(train),
        )

    def histories(self, *splits: str) -> Histories:
        rows = self.rows.filter(pl.col("split").is_in(splits))
        signs = self.by_user(rows, rows["is_positive"])
        return Histories(signs, self._rated(rows), self.training_data.histories.neighbours)

    def histories_of(
        self, rows: pl.DataFrame, user_ids: pl.Series
    ) -> tuple[Histories, torch.Tensor]:
        """From anyone's rows, oldest first; and each user's place among `self.user_ids`, or -1.

        Items that these inputs do not know are left out.
        """
        rows = rows.filter(pl.col("item_id").is_in(self.item_ids.implode()))
        rows = rows.unique(["user_id", "item_id"], keep="last", maintain_order=True)
        signs, ratings = (
            self.by_user(rows, rows[name].cast(pl.Float32).fill_null(math.nan), user_ids)
            for name in ("is_positive", "rating")
        )
        known = user_ids.to_frame("user_id").join(
            self._user_places, "user_id", "left", maintain_order="left"
        )
        places = known["index"].cast(pl.Int64).fill_null(-1).to_torch().to(self.device)
        neighbours = self.training_data.histories.neighbours.take(places.clamp(min=0))
        return Histories(signs, ratings, neighbours.keep(places[neighbours.rows] >= 0)), places

    def one_history(
        self, rows: pl.DataFrame, user_id: str | None
    ) -> tuple[Histories, torch.Tensor]:
        """`histories_of` one user, or of nobody."""
        return self.histories_of(
            rows.with_columns(user_id=pl.lit(user_id or "")), pl.Series([user_id or ""])
        )

    @cached_property
    def _user_places(self) -> pl.DataFrame:
        return self.user_ids.to_frame().with_row_index()

    @cached_property
    def catalogue(self) -> torch.Tensor:
        """Marks the items that are in any split."""
        marks = self.artifacts["items"].read("items", "has_interactions").to_series()
        return marks.to_torch().to(self.device)

    def evaluator(self, split: str, of_ratings: bool = False) -> Evaluator:
        """The same under any noise: the users scored, their targets and the items masked."""
        rows, data = self.rows.filter(pl.col("split") == split), self.training_data
        # In a tiny catalogue every list of 20 holds every target, and only the order can differ.
        objective = ("ndcg" if self.catalogue.sum() < _TINY_CATALOGUE else "recall", 20)
        rated = None
        if of_ratings and data.is_rated and rows["rating"].count():
            rated = HeldOutRatings(self._rated(rows.drop_nulls("rating")), data.rating_limits)
        targets, seen = self.by_user(rows.filter("is_positive")), self.by_user(self._clean_train)
        return Evaluator(targets, seen, self.catalogue, objective, rated)

    def table_of_lists(
        self, user_ids: pl.Series, items: torch.Tensor, scores: torch.Tensor
    ) -> pl.DataFrame:
        """From a row of items and scores for each user, padded with item -1."""
        rows, places = (items >= 0).nonzero(as_tuple=True)
        return pl.DataFrame(
            {
                "user_id": user_ids.gather(rows.numpy(force=True)),
                "rank": places.numpy(force=True) + 1,
                "item_id": self.item_ids.gather(items[rows, places].numpy(force=True)),
                "score": scores[rows, places].numpy(force=True),
            }
        )

    def indices(self, ids: pl.Series, known: pl.Series) -> torch.Tensor:
        """The place of each id among the sorted `known` ones."""
        return ids.cast(pl.Enum(known)).to_physical().cast(pl.Int64).to_torch().to(self.device)

    def by_user(
        self, rows: pl.DataFrame, values: pl.Series | None = None, user_ids: pl.Series | None = None
    ) -> SparseMatrix:
        users = self.user_ids if user_ids is None else user_ids
        return SparseMatrix.from_entries(
            self.indices(rows["user_id"], users),
            self.indices(rows["item_id"], self.item_ids),
            (len(users), len(self.item_ids)),
            None if values is None else values.cast(pl.Float32).to_torch().to(self.device),
        )

    def _rated(self, rows: pl.DataFrame) -> SparseMatrix:
        return self.by_user(rows, rows["rating"].fill_null(math.nan))

    def _like_seconds(self, train: pl.DataFrame) -> torch.Tensor | None:
        """In the order of the likes' entries. A row that noise added takes its neighbour's time."""
        if self._clean_train["timestamp"].null_count():
            return None
        seconds = pl.col("timestamp").dt.epoch("s").forward_fill().backward_fill().over("user_id")
        likes = train.with_columns(seconds).filter("is_positive")
        likes = likes.sort("user_id", maintain_order=True)
        return likes["timestamp"].cast(pl.Float64).fill_null(0).to_torch().to(self.device)

    @property
    def _like_threshold(self) -> float:
        stated = self.artifacts["interactions"].facts["like_threshold"]
        threshold = default_threshold(self.rows) if stated is None else stated
        return -math.inf if threshold is None else float(threshold)

    @property
    def _user_neighbours(self) -> SparseMatrix | None:
        name = "user_neighbours"
        return (
            self._graph(self.artifacts[name].read(name), self.user_ids)
            if name in self.artifacts
            else None
        )

    def _graph(self, edges: pl.DataFrame, ids: pl.Series) -> SparseMatrix:
        return SparseMatrix.from_entries(
            self.indices(edges[ids.name], ids),
            self.indices(edges["neighbour_id"], ids),
            (len(ids), len(ids)),
            edges["similarity"].to_torch().to(self.device),
        )

    def _modality(self, modality: str) -> Modality:
        vectors = np.load(self.artifacts[f"{modality}_features"].folder / REDUCED_FILE)
        edges = self.artifacts[f"item_graphs/{modality}"].read("item_neighbours")
        return Modality(
            torch.from_numpy(vectors).to(self.device), self._graph(edges, self.item_ids)
        )
