"""Turn the lake's tables, with their text ids, into the tensors that models read."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
import torch

from winnowrec.data_lake.prepare.interactions import default_threshold, scale_top
from winnowrec.data_lake.prepare.splits import FORECASTING
from winnowrec.data_lake.storage.store import Artifact
from winnowrec.models.data import Modality, TrainingData
from winnowrec.models.evaluation import Evaluator, HeldOutRatings
from winnowrec.models.features import REDUCED_FILE
from winnowrec.models.histories import Histories
from winnowrec.models.sparse import SparseMatrix

_TINY_CATALOGUE = 40
_SECONDS = pl.col("timestamp").dt.epoch("s").cast(pl.Float64)


@dataclass(frozen=True)
class ModelInputs:
    artifacts: Mapping[str, Artifact]
    """By name: interactions, items, and each modality's features and graph, and any noisy rows."""
    device: torch.device

    @cached_property
    def rows(self) -> pl.DataFrame:
        """The interactions of users who have training rows."""
        return self._all_rows.filter((pl.col("split") == "train").any().over("user_id"))

    @cached_property
    def user_ids(self) -> pl.Series:
        return self._rows_in("train")["user_id"].unique().sort()

    @cached_property
    def item_ids(self) -> pl.Series:
        return self.artifacts["items"].read("ids").to_series()

    @cached_property
    def _all_rows(self) -> pl.DataFrame:
        return self.artifacts["interactions"].read("interactions")

    @cached_property
    def _train(self) -> pl.DataFrame:
        """What models learn from. A row that noise added takes its neighbour's time."""
        if not (noisy := self.artifacts.get("noisy_interactions")):
            return self._rows_in("train")
        times = pl.col("timestamp").forward_fill().backward_fill().over("user_id")
        return noisy.read("training").with_columns(times)

    def _rows_in(self, *splits: str) -> pl.DataFrame:
        return self._all_rows.filter(pl.col("split").is_in(splits))

    @cached_property
    def training_data(self) -> TrainingData:
        train = self._train
        modalities = [name.partition("/")[2] for name in self.artifacts if "/" in name]
        return TrainingData(
            likes=self.by_user(train.filter("is_positive")),
            seen=self.by_user(train),
            modalities={modality: self._modality(modality) for modality in modalities},
            forecasting=self._forecasting,
            ratings=self.by_user(
                train, train.select(self._ratings.fill_null(math.nan))["rating"]
            ).values,
            like_threshold=self._like_threshold,
            user_neighbours=self._user_neighbours,
            like_seconds=self._like_seconds,
        )

    def histories(self, *splits: str) -> Histories:
        rows = self.rows.filter(pl.col("split").is_in(splits))
        return self._histories(rows, self.user_ids)[0]

    def users_before(self, split: str) -> pl.Series:
        """Those with a history by then, in the order of its evaluator's rows: `user_ids` first."""
        others = self._rows_in(*self._later_history(split)).join(
            self._user_places, "user_id", "anti"
        )
        return pl.concat([self.user_ids, others["user_id"].unique().sort()])

    def histories_before(self, split: str) -> tuple[Histories, torch.Tensor]:
        """`histories_of` the `users_before` it: what a model is given to predict that split."""
        rows = pl.concat([self._train, self._rows_in(*self._later_history(split))])
        if self._later_history(split):
            # People's answers are training rows, but may be later than the validation rows.
            rows = rows.sort("timestamp", maintain_order=True)
        return self._histories(rows, self.users_before(split))

    def _later_history(self, split: str) -> list[str]:
        """The splits that are history by then, though no model learns from them."""
        return ["valid"] if split == "test" and self._forecasting else []

    def histories_of(
        self, rows: pl.DataFrame, user_ids: pl.Series
    ) -> tuple[Histories, torch.Tensor]:
        """From anyone's rows, oldest first; and each user's place among `self.user_ids`, or -1.

        Items that these inputs do not know are left out.
        """
        rows = rows.filter(pl.col("item_id").is_in(self.item_ids.implode()))
        rows = rows.unique(["user_id", "item_id"], keep="last", maintain_order=True)
        return self._histories(rows, user_ids)

    def _histories(self, rows: pl.DataFrame, user_ids: pl.Series) -> tuple[Histories, torch.Tensor]:
        # Each entry's value is its row's number, so that the ids are looked up only once.
        entries = SparseMatrix.from_entries(
            self.indices(rows["user_id"], user_ids),
            self.indices(rows["item_id"], self.item_ids),
            (len(user_ids), len(self.item_ids)),
            torch.arange(len(rows), device=self.device),
        )
        columns = rows.with_columns(
            pl.col("is_positive").cast(pl.Float32),
            rating=self._ratings.cast(pl.Float32),
            seconds=_SECONDS if "timestamp" in rows else pl.lit(None, pl.Float64),
        )
        signs, ratings, seconds = (
            entries.with_values(
                columns[name].fill_null(math.nan).to_torch().to(self.device)[entries.values]
            )
            for name in ("is_positive", "rating", "seconds")
        )
        known = user_ids.to_frame("user_id").join(
            self._user_places, "user_id", "left", maintain_order="left"
        )
        places = known["index"].cast(pl.Int64).fill_null(-1).to_torch().to(self.device)
        neighbours = self.training_data.histories.neighbours.take(places.clamp(min=0))
        neighbours = neighbours.keep(places[neighbours.rows] >= 0)
        return Histories(signs, ratings, seconds, neighbours), places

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
        users, data = self.users_before(split), self.training_data
        rows = self._rows_in(split).filter(pl.col("user_id").is_in(users.implode()))
        # In a tiny catalogue every list of 20 holds every target, and only the order can differ.
        objective = ("ndcg" if self.catalogue.sum() < _TINY_CATALOGUE else "recall", 20)
        rated, with_rating = None, rows.filter(self._ratings.is_not_null())
        if of_ratings and data.is_rated and len(with_rating):
            ratings = self.by_user(with_rating, with_rating["rating"], users)
            rated = HeldOutRatings(ratings, data.rating_limits)
        targets = self.by_user(rows.filter("is_positive"), user_ids=users)
        seen = self.by_user(self._rows_in("train", *self._later_history(split)), user_ids=users)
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
        """The place of each id among the `known` ones."""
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

    @property
    def _forecasting(self) -> bool:
        return self.artifacts["interactions"].facts["split_method"] in FORECASTING

    @cached_property
    def _ratings(self) -> pl.Expr:
        """A stray above the scale says nothing of how much an item was liked, and is left out."""
        top = scale_top(self._all_rows, self.artifacts["interactions"].facts["like_threshold"])
        rating = pl.col("rating").cast(pl.Float64)
        return pl.when(rating <= top).then(rating)

    @property
    def _like_seconds(self) -> torch.Tensor | None:
        """In the order of the likes' entries."""
        if self._rows_in("train")["timestamp"].null_count():
            return None
        likes = self._train.filter("is_positive").sort("user_id", maintain_order=True)
        return likes.select(_SECONDS).to_series().to_torch().to(self.device)

    @property
    def _like_threshold(self) -> float:
        stated = self.artifacts["interactions"].facts["like_threshold"]
        threshold = default_threshold(self._all_rows) if stated is None else stated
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
