"""The published lists in memory, which spare most requests any scoring."""

import numpy as np
import polars as pl

from winnowrec.data_lake.prepare.id_index import IdIndex
from winnowrec.data_lake.records.list_kinds import Kind
from winnowrec.data_lake.storage.store import Artifact
from winnowrec.models.events import Floats, Integers
from winnowrec.models.ranking.steering import Steering

from .offer import Offer


class ReadyLists:
    def __init__(self, lists: Artifact, users: IdIndex, offer: Offer) -> None:
        """`offer` is the one that they were made for."""
        self._offer, self._length = offer, 0
        self._tables: dict[Kind, tuple[Integers, Integers, Floats]] = {}
        for kind in (kind for kind in Kind if kind.is_for_users and lists.has_table(kind.table)):
            table = lists.read(kind.table, "user_id", "rank", "item_id", "score")
            table = table.with_columns(
                users.indices(table["user_id"]), offer.index.indices(table["item_id"])
            )
            table = table.drop_nulls().sort("user_id", "rank").cast({"item_id": pl.Int64})
            offsets = table["user_id"].to_numpy().searchsorted(np.arange(len(users) + 1))
            self._tables[kind] = offsets, table["item_id"].to_numpy(), table["score"].to_numpy()
            self._length = max(self._length, int(np.diff(offsets).max(initial=0)))

    def get(
        self, kind: Kind, row: int, k: int, steering: Steering
    ) -> tuple[Integers, Floats] | None:
        """None if other items than the stored ones could be among the first k."""
        then = self._offer.standing[kind]
        if kind not in self._tables or not _only_narrows(steering, then):
            return None
        offsets, items, scores = self._tables[kind]
        entries = slice(offsets[row], offsets[row + 1])
        items, scores = items[entries], scores[entries]
        kept = steering.within(items)[:k]
        if then.reorders and (kept != np.arange(len(kept))).any():
            return None  # an item that has gone may have held another back
        is_whole = len(items) < self._length and not then.reorders
        return (items[kept], scores[kept]) if is_whole or len(kept) == k else None


def _only_narrows(now: Steering, then: Steering) -> bool:
    """Rules only add up, so a request has the standing caps of its time first."""
    caps = [[(id(one.groups), one.most) for one in each.caps] for each in (now, then)]
    boosts = [1 if each.boosts is None else each.boosts for each in (now, then)]
    # A boost divides a place among the allowed items, which any further filter moves.
    differs = np.greater if then.boosts is None else np.not_equal
    return (
        not differs(now.allowed, then.allowed).any()
        and np.array_equal(now.pinned, then.pinned)
        and np.array_equal(boosts[0], boosts[1])
        and caps[0][: len(caps[1])] == caps[1]
    )
