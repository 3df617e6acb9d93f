"""Whether new rows are personal: whether their items suit their users better than each other's.

Shuffled or random items keep a file's size and shape, and lose just this. No trained model is
needed, so the answer does not depend on which one serves.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from winnowrec.data_lake.prepare.id_index import IdIndex, sparse_matrix

if TYPE_CHECKING:
    from scipy.sparse import csr_array

LEAST_USERS = 5
_MOST_USERS, _MOST_NEIGHBOURS, _MOST_TARGETS, _BLOCK = 1000, 20_000, 30, 100
_FULL_WEIGHT = 10
"""A user's weight grows up to this many new items, so that one large order cannot decide."""
_POPULARITY_POWER = 0.85
_PAIR = ["user_id", "item_id"]


class Gain(NamedTuple):
    value: float
    """1 if each user's items suit them better than all the file's others; 0 by chance."""
    error: float
    """Its standard error."""


def personal_gain(earlier: pl.DataFrame, new: pl.DataFrame) -> Gain | None:
    """An item suits a user as far as users with a like history have it. Both tables are oldest
    first. None where too few users have an item that is known, and new to them."""
    earlier, new = (rows.select(_PAIR).drop_nulls() for rows in (earlier, new))
    new = new.unique(maintain_order=True).join(earlier, "item_id", "semi", maintain_order="left")
    users = new["user_id"].unique().sort()
    sampled = pl.col("user_id").is_in(users.gather_every(1 + len(users) // _MOST_USERS).implode())
    latest = earlier["user_id"].reverse().unique(maintain_order=True).head(_MOST_NEIGHBOURS)
    earlier = earlier.filter(sampled | pl.col("user_id").is_in(latest.implode())).unique()
    everyone, items = (IdIndex.of(ids) for ids in earlier)
    new = new.filter(sampled, items.has("item_id"))
    # A first-time user's history is the first half of their new rows.
    place = pl.int_range(pl.len()).over("user_id")
    first_half = new.filter(~everyone.has("user_id"), place < pl.len().over("user_id") // 2)
    past = pl.concat([earlier.filter(sampled), first_half])
    targets = new.join(past, _PAIR, "anti", maintain_order="left").filter(place < _MOST_TARGETS)
    targets = targets.join(past, "user_id", "semi")
    if len(scored := IdIndex.of(targets["user_id"])) < LEAST_USERS:
        return None
    histories = sparse_matrix(past.filter(scored.has("user_id")), scored, items)
    wanted = sparse_matrix(targets, scored, items)
    return _gain(sparse_matrix(earlier, everyone, items), histories, wanted)


def _gain(everyone: csr_array, histories: csr_array, targets: csr_array) -> Gain:
    from scipy.sparse import diags_array

    columns, popularity = np.unique(targets.indices), everyone.sum(0)
    frequencies, bought = targets.sum(0)[columns], everyone[:, columns]
    alike = diags_array(popularity**-0.5) @ everyone.T @ diags_array(everyone.sum(1) ** -0.5)
    gains: list[float] = []
    for start in range(0, histories.shape[0], _BLOCK):
        had, wanted = histories[start : start + _BLOCK], targets[start : start + _BLOCK]
        scores = ((had @ alike).power(2) @ bought).toarray()
        scores /= popularity[columns] ** _POPULARITY_POWER
        rivals = frequencies * (had[:, columns].toarray() == 0)
        gains += map(_lead, scores, wanted[:, columns].toarray() > 0, rivals, strict=True)
    counts = targets.sum(1)
    weights = counts.clip(max=_FULL_WEIGHT) / counts.clip(max=_FULL_WEIGHT).sum()
    mean = weights @ np.array(gains)
    # By chance a lead is uniform on -1 to 1, which bounds the error where the users are few.
    variance = max(weights**2 @ (gains - mean) ** 2, weights**2 @ (1 / 3 / counts))
    return Gain(float(mean), float(np.sqrt(variance)))


def _lead(
    scores: NDArray[np.float32], is_own: NDArray[np.bool_], rivals: NDArray[np.float32]
) -> float:
    """The share of the file's rows that the user's own items outscore, less the share that
    outscore them."""
    return float((np.sign(scores[is_own, None] - scores) @ rivals).mean() / rivals.sum())
