"""Turn the lake's tables, with their text ids, into the tensors that models read."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial

import polars as pl
import torch

from winnowrec.data_lake.prepare.event_log import GUEST
from winnowrec.data_lake.prepare.id_index import IdIndex
from winnowrec.data_lake.prepare.ratings import default_threshold, scale_top
from winnowrec.data_lake.prepare.splits import FORECASTING
from winnowrec.data_lake.records.stage_records import SplitRecord
from winnowrec.data_lake.sources.raw import completed
from winnowrec.data_lake.storage.tables import Tables
from winnowrec.models.data import Arrays, Counted, Modality, TrainingData, count_anew
from winnowrec.models.evaluation import Evaluator, HeldOutRatings
from winnowrec.models.events import Events
from winnowrec.models.features import REDUCED_FILE
from winnowrec.models.histories import Histories
from winnowrec.models.sparse import SparseMatrix

from .event_inputs import end_of, indexed_events

_TINY_CATALOGUE, _MANY_ROWS = 40, 1_000_000
_SECONDS = pl.col("timestamp").dt.epoch("s").cast(pl.Float64)
_OF_SUMMARIES = pl.Schema({"strength": pl.Float32(), "count": pl.UInt32()})


def _felt[Frame: (pl.DataFrame, pl.LazyFrame)](rows: Frame) -> Frame:
    """Without what was only shown. An answer, or a row that noise added, is one strong event."""
    rows = completed(rows, _OF_SUMMARIES).with_columns(pl.col(_OF_SUMMARIES.names()).fill_null(1))
    return rows.filter(pl.col("strength") != 0)


@dataclass(frozen=True)
class ModelInputs:
    artifacts: Mapping[str, Tables]
    """By name: interactions, items, and each modality's features and graph, and any noisy rows."""
    device: torch.device
    stored_counts: Counted = count_anew
    """For where the rows are so many that counting takes long."""

    @cached_property
    def rows(self) -> pl.DataFrame:
        """The interactions of users who have training rows."""
        return self._table("interactions").filter(self.users.has("user_id")).collect()

    @cached_property
    def users(self) -> IdIndex:
        return IdIndex.of(self._of_training("user_id")["user_id"])

    @cached_property
    def items(self) -> IdIndex:
        return IdIndex(self.artifacts["items"].read("ids").to_series())

    @property
    def _all_rows(self) -> pl.LazyFrame:
        """A pair may have a row in each split. A guest's session or order is a training user."""
        stored, names = self.artifacts["interactions"], ("interactions", "repeats", "guests")
        return pl.concat(map(self._table, filter(stored.has_table, names)), how="diagonal")

    def _table(self, name: str) -> pl.LazyFrame:
        rows = _felt(self.artifacts["interactions"].scan(name))
        return rows.filter(self.items.has("item_id")) if name == "guests" else rows

    def _of_training(self, *columns: str) -> pl.DataFrame:
        return self._all_rows.filter(split="train").select(columns).collect()

    @property
    def _train(self) -> pl.DataFrame:
        """What models learn from. A row that noise added takes its neighbour's time."""
        if not (noisy := self.artifacts.get("noisy_interactions")):
            return self._rows_in("train")
        times = pl.col("timestamp").forward_fill().backward_fill().over("user_id")
        rows = _felt(noisy.read("training")).with_columns(times).filter(self.users.has("user_id"))
        guests = self._all_rows.filter(pl.col("user_id").str.starts_with(GUEST)).collect()
        return pl.concat([rows, guests], how="diagonal")

    def _rows_in(self, *splits: str) -> pl.DataFrame:
        return self._all_rows.filter(pl.col("split").is_in(splits)).collect()

    @cached_property
    def training_data(self) -> TrainingData:
        name, stored = "user_neighbours", self.artifacts["interactions"].scan("interactions")
        neighbours = self._graph(name, name, self.users) if name in self.artifacts else None
        modalities = [name.partition("/")[2] for name in self.artifacts if "/" in name]
        is_large = stored.select(pl.len()).collect().item() >= _MANY_ROWS
        counted = self.stored_counts if is_large else count_anew
        rows = {
            name: torch.from_numpy(array).to(self.device)
            for name, array in counted("rows", self._training_arrays).items()
        }
        ones = torch.ones(len(rows["columns"]), device=self.device)
        seen = SparseMatrix(rows["offsets"], rows["columns"], ones, len(self.items))
        return TrainingData(
            likes=seen.keep(rows["is_like"]),
            seen=seen,
            modalities={modality: self._modality(modality) for modality in modalities},
            forecasting=self._forecasting,
            ratings=rows["ratings"],
            like_threshold=self._like_threshold,
            user_neighbours=neighbours,
            like_seconds=rows.get("like_seconds"),
            counts=rows["counts"],
            strengths=rows["strengths"],
            load_events=lambda: self._events(self._train, self.users, ["train"]),
            counts_repeats=self._split.counts_repeats,
            target_strength=self._split.target_strength,
            counted=counted,
        )

    def _training_arrays(self) -> Arrays:
        """The users × items matrix, and some columns in the order of its entries."""
        train = self._train
        entries = self._matrix(train, self.users, self.items, self._numbers(train))
        columns = train.select(
            is_like=pl.col("is_positive").fill_null(False),
            ratings=self._ratings.fill_null(math.nan).cast(pl.Float32),
            counts=pl.col("count").cast(pl.Float32),
            strengths=pl.col("strength").cast(pl.Float32),
            seconds=_SECONDS,
        )
        order = entries.values.numpy(force=True)
        arrays = {column.name: column.to_numpy()[order] for column in columns}
        seconds = arrays.pop("seconds")
        if not self._of_training("timestamp")["timestamp"].has_nulls():
            arrays["like_seconds"] = seconds[arrays["is_like"]]
        cells = {"offsets": entries.offsets, "columns": entries.columns}
        return arrays | {name: part.numpy(force=True) for name, part in cells.items()}

    def _events(self, pairs: pl.DataFrame, users: IdIndex, splits: list[str]) -> Events:
        log = self.artifacts["interactions"].scan("events").filter(pl.col("split").is_in(splits))
        shares_end = self._split.split_method == "time"
        return indexed_events(log, pairs, users, self.items, end_of(log), shares_end)

    def histories(self, *splits: str) -> Histories:
        rows = self.rows.filter(pl.col("split").is_in(splits))
        return self._histories(rows, self.users)[0]

    def users_before(self, split: str) -> IdIndex:
        """Those with a history by then, in the order of its evaluator's rows: `users` first."""
        others = self._rows_in(*self._later_history(split)).filter(~self.users.has("user_id"))
        return IdIndex(pl.concat([self.users.ids, others["user_id"].unique().sort()]))

    def histories_before(self, split: str) -> tuple[Histories, torch.Tensor]:
        """`histories_of` the `users_before` it: what a model is given to predict that split."""
        rows = pl.concat([self._train, self._rows_in(*self._later_history(split))])
        if self._later_history(split):
            # People's answers are training rows, but may be later than the validation rows.
            rows = self._merged(rows.sort("timestamp", maintain_order=True))
        users, splits = self.users_before(split), ["train", *self._later_history(split)]
        return self._histories(rows, users, partial(self._events, rows, users, splits))

    def _merged(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Of a pair's rows in several splits the last, unless that is a weak event."""
        if not self.artifacts["interactions"].has_table("repeats"):
            return rows
        pair, strength = ["user_id", "item_id"], pl.col("strength")
        is_weak = strength.is_between(0, self._split.target_strength, closed="none")
        rows = rows.filter(pl.struct(pair).is_first_distinct() | ~is_weak)
        return rows.unique(pair, keep="last", maintain_order=True)

    def _later_history(self, split: str) -> list[str]:
        """The splits that are history by then, though no model learns from them."""
        return ["valid"] if split == "test" and self._forecasting else []

    def histories_of(
        self, rows: pl.DataFrame, users: IdIndex, log: Tables | None = None
    ) -> tuple[Histories, torch.Tensor]:
        """From anyone's rows, oldest first; and each user's place among `self.users`, or -1.

        Items that these inputs do not know are left out. `log` has the rows' events.
        """
        rows = _felt(rows).filter(self.items.has("item_id"))
        rows = rows.unique(["user_id", "item_id"], keep="last", maintain_order=True)
        if not log:
            return self._histories(rows, users)

        def events() -> Events:
            every = log.scan("events")
            theirs = every.filter(users.has("user_id"))
            return indexed_events(theirs, rows, users, self.items, end_of(every), shares_end=True)

        return self._histories(rows, users, events)

    def _histories(
        self, rows: pl.DataFrame, users: IdIndex, events: Callable[[], Events] | None = None
    ) -> tuple[Histories, torch.Tensor]:
        entries = self._matrix(rows, users, self.items, self._numbers(rows))
        columns = rows.with_columns(
            pl.col("is_positive").cast(pl.Float32),
            rating=self._ratings.cast(pl.Float32),
            seconds=_SECONDS if "timestamp" in rows else pl.lit(None, pl.Float64),
        )
        signs, ratings, seconds = (
            entries.with_values(self.tensor(columns[name].fill_null(math.nan))[entries.values])
            for name in ("is_positive", "rating", "seconds")
        )
        places, data = self._trained_rows(users), self.training_data
        if data.user_neighbours is None:
            neighbours = SparseMatrix.empty((len(users), data.users), self.device)
        else:
            neighbours = data.user_neighbours.take(places.clamp(min=0))
            neighbours = neighbours.keep(places[neighbours.rows] >= 0)
        return Histories(signs, ratings, seconds, neighbours, events), places

    def _trained_rows(self, users: IdIndex) -> torch.Tensor:
        known = self.users if len(users) else users  # a basket alone need not read them
        return self.tensor(known.indices(users.ids).cast(pl.Int64).fill_null(-1))

    def one_history(
        self, rows: pl.DataFrame, user_id: str | None
    ) -> tuple[Histories, torch.Tensor]:
        """`histories_of` one user, or of nobody."""
        return self.histories_of(
            rows.with_columns(user_id=pl.lit(user_id or "")), IdIndex(pl.Series([user_id or ""]))
        )

    @cached_property
    def catalogue(self) -> torch.Tensor:
        """Marks the items that are in any split."""
        return self.tensor(self.artifacts["items"].read("items", "has_interactions").to_series())

    def evaluator(self, split: str, of_ratings: bool = False) -> Evaluator:
        """The same under any noise: the users scored, their targets and the items masked."""
        users, data = self.users_before(split), self.training_data
        rows = self._rows_in(split).filter(users.has("user_id"))
        masked = self._merged(self._rows_in("train", *self._later_history(split)))
        earlier = None
        if self._split.counts_repeats:
            earlier = self.by_user(masked.filter("is_positive"), users=users)
            masked = masked.filter(~pl.col("is_positive"))
        if self.artifacts["interactions"].has_table("repeats"):
            rows = rows.join(masked, ["user_id", "item_id"], "anti", maintain_order="left")
        # In a tiny catalogue every list of 20 holds every target, and only the order can differ.
        objective = ("ndcg" if self.catalogue.sum() < _TINY_CATALOGUE else "recall", 20)
        rated, with_rating = None, rows.filter(self._ratings.is_not_null())
        if of_ratings and data.is_rated and len(with_rating):
            ratings = self.by_user(with_rating, with_rating["rating"], users)
            rated = HeldOutRatings(ratings, data.rating_limits)
        is_target = pl.col("strength") >= self._split.target_strength
        targets = self.by_user(rows.filter("is_positive", is_target), users=users)
        seen = self.by_user(masked, users=users)
        return Evaluator(targets, seen, self.catalogue, objective, rated, earlier)

    def table_of_lists(
        self, users: IdIndex, items: torch.Tensor, scores: torch.Tensor
    ) -> pl.DataFrame:
        """From a row of items and scores for each user, padded with item -1."""
        rows, places = (items >= 0).nonzero(as_tuple=True)
        return pl.select(
            user_id=users.ids.gather(rows.numpy(force=True)),
            rank=places.numpy(force=True) + 1,
            item_id=self.items.ids.gather(items[rows, places].numpy(force=True)),
            score=scores[rows, places].numpy(force=True),
        )

    def tensor(self, column: pl.Series) -> torch.Tensor:
        return column.to_torch().to(self.device)

    def by_user(
        self, rows: pl.DataFrame, values: pl.Series | None = None, users: IdIndex | None = None
    ) -> SparseMatrix:
        entries = None if values is None else self.tensor(values.cast(pl.Float32))
        return self._matrix(rows, self.users if users is None else users, self.items, entries)

    def _numbers(self, rows: pl.DataFrame) -> torch.Tensor:
        """As a matrix's values they lead to any column, so the ids are looked up only once."""
        return torch.arange(len(rows), device=self.device)

    def _matrix(
        self,
        table: pl.DataFrame,
        rows: IdIndex,
        columns: IdIndex,
        values: torch.Tensor | None,
        names: tuple[str, str] = ("user_id", "item_id"),
    ) -> SparseMatrix:
        first, second = (
            self.tensor(index.indices(table[name]).cast(pl.Int64))
            for index, name in zip((rows, columns), names, strict=True)
        )
        return SparseMatrix.from_entries(first, second, (len(rows), len(columns)), values)

    @cached_property
    def _split(self) -> SplitRecord:
        return SplitRecord.of(self.artifacts["interactions"])

    @property
    def _forecasting(self) -> bool:
        return self._split.split_method in FORECASTING

    @cached_property
    def _ratings(self) -> pl.Expr:
        """A stray above the scale says nothing of how much an item was liked, and is left out."""
        top = scale_top(self._given_ratings, self._split.like_threshold)
        rating = pl.col("rating").cast(pl.Float64)
        return pl.when(rating <= top).then(rating)

    @cached_property
    def _given_ratings(self) -> pl.DataFrame:
        return self._all_rows.select("rating", "split").drop_nulls("rating").collect()

    @property
    def _like_threshold(self) -> float:
        stated = self._split.like_threshold
        threshold = default_threshold(self._given_ratings) if stated is None else stated
        return -math.inf if threshold is None else float(threshold)

    def _graph(self, name: str, table: str, nodes: IdIndex) -> SparseMatrix:
        edges, names = self.artifacts[name].read(table), (nodes.ids.name, "neighbour_id")
        return self._matrix(edges, nodes, nodes, self.tensor(edges["similarity"]), names)

    def _modality(self, modality: str) -> Modality:
        vectors = self.artifacts[f"{modality}_features"].array(REDUCED_FILE)
        graph = self._graph(f"item_graphs/{modality}", "item_neighbours", self.items)
        return Modality(torch.from_numpy(vectors).to(self.device), graph)
