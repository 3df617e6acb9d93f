"""From raw rows to the `interactions` table: repeats removed, k-core, split and likes."""

import math
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, cast

import numpy as np
import polars as pl
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt, field_validator

from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.records.stage_records import InteractionsRecord

from . import splits
from .id_index import IdIndex

_Share = Annotated[float, Field(gt=0)]
_LIKED_SHARE_OF_SCALE = 0.8
_USUAL_TOPS = (1, 5, 10, 20, 100)
# Strays are at most this share of the ratings; among few ratings, four, or one in eight.
_STRAY_SHARE, _FEW_STRAYS, _SHARE_OF_FEW = 0.02, 4, 1 / 8
_DUMP_CORE = 5
_IDS = ("user_id", "item_id")
_GOLDEN_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class InteractionSettings(BaseModel):
    """None takes the default for the kind of source."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )

    split: splits.SplitMethod | None = None
    shares: tuple[_Share, _Share, _Share] = (80, 10, 10)
    """Percentages for train, valid and test."""
    split_seed: NonNegativeInt = 0
    core: PositiveInt | None = None
    """Keep users and items with at least this many interactions."""
    like_threshold: float | None = None
    """The lowest rating that is a like."""
    use_answers: bool = False
    """Train on people's answers in searches too."""

    @field_validator("shares", mode="before")
    @classmethod
    def _from_text(cls, shares: object) -> object:
        return shares.split(",") if isinstance(shares, str) else shares

    @field_validator("shares")
    @classmethod
    def _add_up(cls, shares: splits.Shares) -> splits.Shares:
        if not math.isclose(sum(shares), 100):
            raise ValueError("the three shares must add up to 100, as in 80,10,10")
        return shares


@dataclass(frozen=True)
class Prepared:
    rows: pl.DataFrame
    """Sorted by user and then oldest first."""
    split_method: splits.SplitMethod
    core: int
    like_threshold: float | None
    repeats: int
    outside_core: int

    def with_answers(self, answers: pl.DataFrame) -> "Prepared":
        """As each user's latest training rows. Held-out rows and the k-core stay as they are."""
        new = answers.join(self.rows, on=["user_id", "item_id"], how="anti", maintain_order="left")
        if self.core > 1:
            new = new.filter(pl.col("item_id").is_in(self.rows["item_id"].implode()))
        new = new.with_columns(split=pl.lit("train", splits.SPLITS))
        rows = pl.concat([self.rows, new], how="diagonal")
        return replace(self, rows=rows.sort("user_id", maintain_order=True))

    def summary(self) -> InteractionsRecord:
        rows = self.rows
        return InteractionsRecord(
            users=rows["user_id"].n_unique(),
            items=rows["item_id"].n_unique(),
            interactions=len(rows),
            **dict(rows["split"].value_counts().iter_rows()),
            columns=[name for name in ("rating", "timestamp") if rows[name].count()],
            dislikes=int((~rows["is_positive"]).sum()),
            **{name: value for name, value in vars(self).items() if name != "rows"},
        )


def prepare(raw: pl.DataFrame, settings: InteractionSettings, *, is_dump: bool) -> Prepared:
    """`is_dump` marks a published dump or benchmark, which takes the papers' defaults."""
    method = split_method(raw, settings.split, is_dump)
    core = settings.core or (_DUMP_CORE if is_dump and method != "given" else 1)
    # Each id's place among the sorted ones is far cheaper to sort, count and hold than its text.
    ids = {column: IdIndex.of(raw[column]) for column in _IDS}
    rows = raw.with_columns(known.indices(raw[column]) for column, known in ids.items())
    rows = _without_repeats(rows, keep_splits_apart=method == "given")
    unique, rows = len(rows), k_core(rows, core)
    if rows.is_empty():
        raise InputError(
            f"The {core}-core of these {unique:,} interactions is empty: no set of users and "
            f"items all have {core} or more. Choose a smaller core (--core 1 keeps everything)."
        )
    lots = pl.when(pl.col("timestamp").is_not_null()).then(_lots(rows, ids))
    rows = rows.sort("user_id", "timestamp", lots, "item_id")
    rows = rows.with_columns(splits.assign(rows, method, settings.shares, settings.split_seed))
    threshold = settings.like_threshold
    if threshold is None and not is_dump:
        threshold = default_threshold(rows)
    is_like = pl.lit(True) if threshold is None else pl.col("rating") >= threshold
    rows = rows.with_columns(is_positive=is_like.fill_null(True))  # as is a row without a rating
    _require_every_split(rows, method)
    rows = rows.with_columns(known.ids.gather(rows[column]) for column, known in ids.items())
    return Prepared(rows, method, core, threshold, len(raw) - unique, unique - len(rows))


def _without_repeats(rows: pl.DataFrame, *, keep_splits_apart: bool) -> pl.DataFrame:
    """One row for a user and item: the latest, and of equally late ones the last in the file.

    With `keep_splits_apart` the earliest split wins first, so that a held-out row can never
    remove a training row.
    """
    pair = pl.col("user_id").cast(pl.UInt64) * 2**32 + pl.col("item_id")
    repeated = rows.select(pair.is_duplicated()).to_series()
    if not repeated.any():
        return rows
    rivals = rows.with_row_index().filter(repeated).sort("timestamp", maintain_order=True)
    if keep_splits_apart:
        rivals = rivals.sort("split", descending=True, maintain_order=True)
    return rows.filter((~repeated).scatter(rivals.filter(pair.is_last_distinct())["index"], True))


def _lots(rows: pl.DataFrame, ids: Mapping[str, IdIndex]) -> pl.Series:
    """A fixed, shuffled order for equal times, which depends on each row's two ids alone.

    By item id or by the file's order, one kind of item would always be held out. Polars' own hash
    may change between its versions.
    """
    mixed = np.zeros(len(rows), np.uint64)
    for column, known in ids.items():
        checksums = np.fromiter(map(zlib.crc32, known.ids.cast(pl.Binary).to_list()), np.uint64)
        mixed = (mixed ^ checksums[rows[column].to_numpy()]) * _GOLDEN_MULTIPLIER
        mixed ^= mixed >> 32
    return pl.Series(mixed)


def k_core(rows: pl.DataFrame, k: int) -> pl.DataFrame:
    """The largest part in which every user and every item has k rows or more. Ids are numbers."""
    kept, sides = np.arange(len(rows)), [rows[column].to_numpy() for column in _IDS]
    while not (dense := np.logical_and(*((np.bincount(s) >= k)[s] for s in sides))).all():
        kept, sides = kept[dense], [side[dense] for side in sides]
    return rows[kept]


class EmptyCellsError(InputError):
    def __init__(self, method: splits.SplitMethod, cells: pl.Series) -> None:
        super().__init__(
            f"The split {method!r} needs a {cells.name} in every row, and {cells.null_count():,} "
            f"of {len(cells):,} rows have none. Fill the column in, or use --split random."
        )
        self.column = cells.name


def split_method(
    raw: pl.DataFrame, chosen: splits.SplitMethod | None, is_dump: bool
) -> splits.SplitMethod:
    lacking = {name: raw[name].null_count() for name in ("split", "timestamp")}
    method = chosen
    if method is None:
        timed = not is_dump and lacking["timestamp"] < len(raw)
        method = "given" if lacking["split"] < len(raw) else "user-time" if timed else "random"
    needed = "split" if method == "given" else "timestamp" if method in splits.FORECASTING else None
    if needed and lacking[needed]:
        raise EmptyCellsError(method, raw[needed])
    return method


def default_threshold(rows: pl.DataFrame) -> float | None:
    """4 out of 5, and in that proportion to the highest training rating that is no stray."""
    ratings = _training_ratings(rows)
    top = cast(float | None, ratings.filter(ratings <= scale_top(rows)).max())
    return None if top is None else round(_LIKED_SHARE_OF_SCALE * math.ceil(top), 6)


def scale_top(rows: pl.DataFrame, like_threshold: float | None = None) -> float:
    """Of the smallest usual scale that holds the threshold, and all training ratings but a few.

    Those few are strays. A rare top value is none, since many others lie above the next scale down.
    """
    ratings = _training_ratings(rows)
    given = int((ratings > 0).sum())  # 0 and -1 often stand for no rating
    most_strays = max(_STRAY_SHARE * given, min(_FEW_STRAYS, _SHARE_OF_FEW * given))
    # Ratings from 1 up are stars, however many are 1.
    tops = _USUAL_TOPS if (ratings < 1).any() else _USUAL_TOPS[1:]
    fitting = (top for top in tops if (ratings > top).sum() <= most_strays)
    return next((top for top in fitting if top >= (like_threshold or 0)), math.inf)


def _training_ratings(rows: pl.DataFrame) -> pl.Series:
    return rows["rating"].filter(rows["split"] == "train")


def _require_every_split(rows: pl.DataFrame, method: splits.SplitMethod) -> None:
    trained = (pl.col("split") == "train").any().over("user_id")
    usable = set(rows.filter(trained & pl.col("is_positive"))["split"].unique())
    for split in splits.SPLITS.categories:
        if split not in usable:
            raise InputError(
                f"The split {method!r} leaves no liked {split} row of a user with training rows. "
                "Add interactions, choose another --split, or lower like_threshold."
            )
