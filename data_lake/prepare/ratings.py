"""What a column of ratings means. Only training rows decide."""

import math
from dataclasses import dataclass, field
from typing import cast

import polars as pl

_LIKED_SHARE_OF_SCALE = 0.8
_USUAL_TOPS = (1, 5, 10, 20, 100)
# Strays are at most this share of the ratings; among few ratings, four, or one in eight.
_STRAY_SHARE, _FEW_STRAYS, _SHARE_OF_FEW = 0.02, 4, 1 / 8
_LIKED_SHARE_OF_SIGNED = 0.5
_COUNTS_MEDIAN_SHARE, _UNRATED_SHARE = 0.2, 0.2
_LEAST_RERATED, _RERATED_SHARE = 5, 0.1


@dataclass(frozen=True)
class Understood:
    events: pl.DataFrame
    like_threshold: float | None
    are_weights: bool = False
    notes: list[str] = field(default_factory=list)


def understood(events: pl.DataFrame) -> Understood:
    """The column may hold counts, weights of events, or a code for no rating."""
    ratings, rating, notes = _training_ratings(events).drop_nulls(), pl.col("rating"), []
    if ratings.is_empty():
        return Understood(events, None)
    if _are_counts(ratings, scale_top(events)):
        strength = pl.when(rating == 0).then(0).otherwise("strength").cast(pl.Float32)
        counted = events.with_columns(
            quantity=rating, strength=strength, rating=pl.lit(None, pl.Float64)
        )
        note = "The ratings look like counts, so each is a quantity and none is a dislike."
        return Understood(counted, None, notes=[f"{note} If they are ratings, set like_threshold."])
    if (code := _unrated_code(ratings)) is not None:
        events = events.with_columns(rating.replace(code, None))
        notes.append(
            f"A rating of {code} is taken for no rating. If it is one, set like_threshold."
        )
    if are_weights := _are_weights(events):
        notes.append("The ratings look like weights of events, so an item's highest counts.")
    return Understood(events, default_threshold(events), are_weights, notes)


def _are_counts(ratings: pl.Series, top: float) -> bool:
    """Whole numbers that outgrow the usual scales, or are mostly near the bottom of a long one."""
    is_whole = ((ratings == ratings.round()) & (ratings >= 0)).all()
    usual = cast(float, ratings.filter(ratings > 0).median() or 0)
    return is_whole and top > 10 and usual <= _COUNTS_MEDIAN_SHARE * top


def _unrated_code(ratings: pl.Series) -> int | None:
    """On a scale that starts above it: -1 in any number, and 0 if it dwarfs the low ratings."""
    given = ratings.filter(ratings > 0)
    if given.n_unique() < 3 or cast(float, given.max()) < 5:
        return None
    if ratings.min() == -1 and not ratings.is_between(-1, 0, closed="right").any():
        return -1
    zeros, low = (ratings == 0).sum(), (given <= 0.4 * cast(float, given.max())).sum()
    is_spike = zeros >= _UNRATED_SHARE * len(ratings) and zeros > 2 * low
    return 0 if is_spike and ratings.min() == 0 else None


def _are_weights(events: pl.DataFrame) -> bool:
    """People seldom change a rating on the day that they gave it."""
    train = events.filter(pl.col("split") == "train").select(
        "user_id", "item_id", "rating", "timestamp"
    )
    pairs = train.n_unique(["user_id", "item_id"])
    if len(train) - pairs < _RERATED_SHARE * pairs:
        return False
    days = train.drop_nulls().group_by("user_id", "item_id", pl.col("timestamp").dt.date())
    rerated = days.agg(pl.col("rating").n_unique() > 1)["rating"].sum()
    return rerated >= max(_LEAST_RERATED, _RERATED_SHARE * pairs)


def default_threshold(rows: pl.DataFrame) -> float | None:
    """4 out of 5, and in that proportion to the highest training rating that is no stray.

    On a scale such as -10 to 10, it is half way from 0 to the top.
    """
    ratings = _training_ratings(rows)
    top = cast(float | None, ratings.filter(ratings <= scale_top(rows)).max())
    if top is None:
        return None
    is_signed = (ratings < -1).sum() > _STRAY_SHARE * ratings.count() or (ratings.min() == -top)
    share = _LIKED_SHARE_OF_SIGNED if is_signed else _LIKED_SHARE_OF_SCALE
    return round(share * math.ceil(top), 6)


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
