"""The noise of JBM-Diff's section 4.5. For one seed, a larger ratio corrupts a superset."""

import zlib
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from winnowrec.data_lake.errors import InputError

from .id_index import IdIndex

ADD, REMOVE = "add", "remove"
_FIRST_DRAWS = 1 << 16


@dataclass(frozen=True)
class Noise:
    kind: str
    """`ADD`, `REMOVE`, or the modality whose vectors are swapped."""
    ratio: float
    seed: int

    @property
    def changes_rows(self) -> bool:
        return self.kind in (ADD, REMOVE)

    def count(self, among: int) -> int:
        return round(self.ratio * among)

    def random(self) -> np.random.Generator:
        return np.random.default_rng([self.seed, zlib.crc32(self.kind.encode())])


def donors(items: int, noise: Noise) -> NDArray[np.int64]:
    """Whose vector each item gets: its own, or for the noise's share, that of any other."""
    random, chosen = noise.random(), np.arange(items)
    others = (chosen + random.integers(1, items, items)) % items
    swapped = random.permutation(items)[: noise.count(items)]
    chosen[swapped] = others[swapped]
    return chosen


def noisy_training_rows(rows: pl.DataFrame, noise: Noise) -> pl.DataFrame:
    """`rows` has every split. Each user's rows stay in their order."""
    train = rows.filter(pl.col("split") == "train")
    count = noise.count(len(train))
    if noise.kind == REMOVE:
        kept = train.filter(noise.random().permutation(len(train)) >= count)
        if not kept["is_positive"].any():
            raise InputError(f"Removing {noise.ratio:.0%} of the training rows leaves no like.")
        return kept
    added = _unseen_pairs(rows, train, count, noise.random())
    # A false like falls anywhere in a history; at its end it would weigh most under a time split.
    place = pl.int_range(pl.len()).over("user_id") / pl.len().over("user_id")
    added = added.with_columns(split=pl.lit("train", rows["split"].dtype), is_positive=True)
    both = pl.concat([train.with_columns(place=place), added], how="diagonal")
    return both.sort("user_id", "place").drop("place")


def _unseen_pairs(
    rows: pl.DataFrame, train: pl.DataFrame, count: int, random: np.random.Generator
) -> pl.DataFrame:
    """Uniform among the users and items that have training rows, so that a cold item stays cold."""
    pair = ["user_id", "item_id"]
    users, items = (IdIndex.of(train[column]) for column in pair)
    taken = rows.filter(users.has("user_id"), items.has("item_id"))
    if count > (free := len(users) * len(items) - len(taken)):
        raise InputError(
            f"Cannot add {count:,} interactions: only {free:,} pairs of a user and an item are "
            "in no split. Lower ratios."
        )
    found, draws = train.select(*pair, place=0.0).clear(), _FIRST_DRAWS
    while len(found) < count:
        ids = [side.ids.gather(random.integers(len(side), size=draws)) for side in (users, items)]
        drawn = pl.DataFrame(ids).with_columns(place=random.random(draws))
        drawn = drawn.join(taken, on=pair, how="anti", maintain_order="left")
        found = pl.concat([found, drawn]).unique(pair, keep="first", maintain_order=True)
        draws *= 2
    return found.head(count)
