"""The tables that are derived from a log of events whose splits are settled.

`interactions` has a row for each user and item, of the earliest split that they meet in, so that
no held-out event changes a training row. `repeats` has their rows in later splits, `histories`
their rows over all splits, and `guests` the training rows of guests' sessions and orders. A
dataset that needs none of the last three has none.
"""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import polars as pl

from winnowrec.data_lake.records.stage_records import SplitRecord
from winnowrec.data_lake.storage.tables import Tables

from .event_log import COLUMNS, IS_RETURN, PAIR, EventLog
from .event_types import PURCHASE
from .splits import FORECASTING, SPLITS

TRAINING_TABLES = ("interactions", "repeats", "guests", "events")
_SUMMARY = ("source_row", "user_id", "item_id", "rating", "timestamp", "split", "is_positive")
_STRENGTH = pl.col("strength")


def whole_histories(rows: Tables) -> pl.LazyFrame:
    """What is known of each user and item, for serving."""
    return rows.scan("histories" if rows.has_table("histories") else "interactions")


def no_histories(rows: Tables) -> pl.DataFrame:
    """`whole_histories` of nobody."""
    return whole_histories(rows).clear().collect()


def write_tables(tables: Mapping[str, pl.DataFrame], folder: Path) -> None:
    for name, table in tables.items():
        table.drop("source_row", strict=False).write_parquet(folder / f"{name}.parquet")


def summaries(log: EventLog, rules: SplitRecord) -> dict[str, pl.DataFrame]:
    """And `events`, which are the log's with `is_positive`. One with no split is in no summary."""
    parts = [_summaries(part, rules) for part in log.in_parts()]
    tables = {name: pl.concat(part[name] for part in parts) for name in parts[0]}
    if tables["repeats"].is_empty():
        del tables["histories"]
    if rules.split_method not in FORECASTING and not rules.counts_repeats:
        del tables["repeats"]
    return {name: log.with_texts(table) for name, table in tables.items() if len(table)}


def summarised_again(events: pl.DataFrame, rules: SplitRecord) -> dict[str, pl.DataFrame]:
    """From a table `events` whose splits, or whose rules, have changed."""
    return summaries(EventLog.within_splits(events), rules)


def all_training(log: EventLog, rules: SplitRecord) -> dict[str, pl.DataFrame]:
    """With every event of `log` as a training row."""
    events = log.events.with_columns(split=pl.lit("train", SPLITS))
    return summaries(replace(log, events=events), rules)


def _summaries(rows: pl.DataFrame, rules: SplitRecord) -> dict[str, pl.DataFrame]:
    events = _with_likes(rows, rules)
    inside = events.drop_nulls(["user_id", "split"])
    summary = _summary(inside, rules)
    known, rank = summary.filter("is_known"), pl.col("split").to_physical()
    rank = rank + len(SPLITS.categories) * (_STRENGTH == 0)  # an impression settles nothing
    is_first = known.select(rank == rank.min().over(PAIR)).to_series()
    as_one = inside.filter("is_known").with_columns(split=pl.lit("train", SPLITS))
    tables = {
        "interactions": known.filter(is_first),
        "repeats": known.filter(~is_first, _STRENGTH != 0),
        "histories": known if is_first.all() else _summary(_with_likes(as_one, rules), rules),
        "guests": summary.filter(~pl.col("is_known"), split="train"),
    }
    shown = [name for name in COLUMNS[1:] if name in events]
    events = events.select(pl.when("is_known").then("user_id"), *shown, "is_positive", "source_row")
    return {"events": events} | {name: table.drop("is_known") for name, table in tables.items()}


def _with_likes(events: pl.DataFrame, rules: SplitRecord) -> pl.DataFrame:
    threshold = rules.like_threshold
    is_rated_well = pl.lit(True) if threshold is None else pl.col("rating") >= threshold
    events = events.with_columns(is_cancelled=_cancelled(events))
    is_positive = (_STRENGTH > 0) & ~pl.col("is_cancelled") & is_rated_well.fill_null(True)
    return events.with_columns(is_positive=is_positive)


def _cancelled(events: pl.DataFrame) -> pl.Series:
    """Marks each purchase of which nothing is kept. A return takes from the latest first."""
    marks = pl.repeat(False, len(events), eager=True)
    if not events["is_return"].any():
        return marks
    is_sale = (_STRENGTH > 0) & pl.col("event").fill_null(PURCHASE).eq(PURCHASE)
    rows = events.with_row_index().filter(
        PAIR.is_in(PAIR.filter(IS_RETURN).implode()), IS_RETURN | is_sale
    )
    size = pl.col("quantity").fill_null(1).abs() if "quantity" in rows else pl.lit(1.0)
    rows = rows.with_columns(change=pl.when(IS_RETURN).then(-size).otherwise(size))
    held = pl.col("change").cum_sum()
    kept = (held.cum_min(reverse=True) - held + pl.col("change")).over(PAIR, "split")
    return marks.scatter(rows.filter(~IS_RETURN, kept <= 0)["index"], True)


def _summary(events: pl.DataFrame, rules: SplitRecord) -> pl.DataFrame:
    """Each pair's most telling event, with the time of its latest and the count of its likes.

    That is its rating, so that a blank erases none, unless a dislike or return came later.
    """
    place, rating = (
        pl.int_range(pl.len(), dtype=pl.UInt64),
        pl.when(~pl.col("is_cancelled")).then("rating"),
    )

    def by(precedence: pl.Expr) -> pl.Expr:
        """The largest is that of the latest among the first in precedence."""
        return (precedence * 1e6).cast(pl.UInt64) * 2**32 + place

    ranked = events.select(
        "split",
        pair=PAIR,
        deed=by(_precedence(rules)),
        rated=by((rating.clip(-1000, 1000) + 1000) * rules.highest_rating_wins),
        last=pl.when(_STRENGTH > 0).then(place),
        strongest=pl.when("is_positive").then(_STRENGTH),
        count=pl.col("is_positive").cast(pl.UInt32),
    )
    pairs = ranked.group_by("pair", "split").agg(
        pl.max("deed", "rated") % 2**32, pl.max("last", "strongest"), pl.sum("count")
    )
    deed, rated = pl.col("deed"), pl.col("rated")
    is_against = pl.lit(events["strength"].gather(pairs["deed"]) < 0)
    overrules = rated.is_null() | ((is_against | rules.is_dump) & (deed > rated))
    pairs = pairs.with_columns(best=pl.when(overrules).then(deed).otherwise(rated))
    pairs = pairs.with_columns(last=pl.max_horizontal("best", "last")).sort("last")
    rows = events.select(*_SUMMARY, "strength", "is_known")[pairs["best"]]
    strength = pl.when("is_positive").then(pairs["strongest"]).otherwise(_STRENGTH)
    times = events["timestamp"].gather(pairs["last"])
    return rows.with_columns(times, pairs["count"], strength=strength)


def _precedence(rules: SplitRecord) -> pl.Expr:
    """A view never erases a purchase, nor a return one that is kept."""
    if rules.is_dump:
        return pl.lit(0)
    return (
        pl.when(IS_RETURN | pl.col("is_cancelled"))
        .then(2)
        .when((_STRENGTH < 0) | (rules.target_strength <= _STRENGTH))
        .then(3)
        .otherwise(_STRENGTH / rules.target_strength)
    )
