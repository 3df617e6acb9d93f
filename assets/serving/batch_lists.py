"""Every user's or every item's lists from a served model, as tables."""

from collections.abc import Callable, Mapping

import numpy as np
import polars as pl
import torch
from torch import Tensor

from winnowrec.data_lake.records.list_kinds import Kind
from winnowrec.models.device import computing
from winnowrec.models.evaluation import Scorer
from winnowrec.models.events import Integers, Marks
from winnowrec.models.ranking.kinds import best_first, new_and_again, ranked
from winnowrec.models.ranking.steering import Steering
from winnowrec.models.ranking.top_items import block_rows
from winnowrec.models.sparse import SparseMatrix

from .offer import ListRequest
from .reasons import Reasons
from .shop_model import ShopModel

_USER_KINDS = [kind for kind in Kind if kind.is_for_users]


@computing()
def user_lists(
    served: ShopModel, request: ListRequest, users: Tensor | None = None
) -> dict[Kind, pl.DataFrame]:
    """user_id, rank, item_id and score, of each kind. A user is scored once for all.

    `users` are rows of the customers; by default, all.
    """
    customers = served.customers if users is None else served.customers.take(users)
    offer, k = served.offer, request.k
    score = served.builder.scorer(customers.histories, customers.trained_rows)
    had, not_new = customers.had, customers.histories.signs
    if served.repeats:  # what was only looked at may still be bought for the first time
        not_new = not_new.keep(~customers.weak.has(not_new.rows, not_new.columns))
    rules = {
        kind: offer.steering(ListRequest(kind=kind, rules=request.rules)) for kind in _USER_KINDS
    }
    allowed = rules[Kind.FOR_YOU].allowed
    if any(one.reorders or (one.allowed != allowed).any() for one in rules.values()):
        not_new_of, had_of = _rows_of(not_new), _rows_of(had)

        def is_open(kind: Kind, row: int) -> Marks:
            return served.open_items(kind, not_new_of(row), had_of(row))

        lists = _steered(score, not_new, k, rules, is_open)
    else:
        new, again = new_and_again(score, k, not_new, had, served.tensor(allowed))
        for_you = best_first(again + new, k) if served.repeats else new
        lists = {Kind.FOR_YOU: for_you, Kind.NEW: new, Kind.AGAIN: again}
    return {kind: _table(served, kind, customers.index.ids, lists[kind]) for kind in lists}


def item_lists(served: ShopModel, request: ListRequest, most: int | None = None) -> pl.DataFrame:
    """For every item, or for the `most` most liked."""
    most_liked = served.builder.popularity.argsort(descending=True, stable=True)[:most]
    return lists_of_items(served, request, most_liked.sort().values)


@computing()
@torch.no_grad()
def lists_of_items(served: ShopModel, request: ListRequest, items: Tensor) -> pl.DataFrame:
    """for_item_id, rank, item_id and score."""
    kind, offer = request.kind, served.offer
    baskets, steering = SparseMatrix.picking(items, len(offer.ids)), offer.steering(request)
    score, owners = served.basket_scorer(kind, baskets, steering), items.numpy(force=True)
    if steering.reorders:

        def is_open(kind: Kind, row: int) -> Marks:
            return served.beside(kind, owners[row : row + 1])

        found = _steered(score, baskets, request.k, {kind: steering}, is_open)[kind]
    else:
        found = ranked(score, request.k, baskets, served.tensor(steering.allowed))
    return _table(served, kind, offer.index.ids.gather(owners), found)


@computing()
def with_reasons(
    served: ShopModel, reasons: Reasons, kind: Kind, lists: pl.DataFrame
) -> pl.DataFrame:
    """`lists` has each owner's rows together."""
    causes, offer = pl.lit(None, pl.String), served.offer
    if kind is Kind.TOGETHER:
        causes = pl.col(kind.owner)
    elif kind.is_for_users:
        users, items = (
            served.tensor(index.indices(lists[name]).cast(pl.Int64).to_numpy())
            for index, name in ((served.customers.index, "user_id"), (offer.index, "item_id"))
        )
        has_title = served.tensor(offer.described["title"].is_not_null().to_numpy())
        found = served.builder.main_causes(
            served.customers.histories.likes, users, items, has_title
        )
        causes = pl.lit(
            offer.index.ids.gather(pl.Series(found.numpy(force=True)).replace(-1, None))
        )
    return lists.with_columns(reasons.of_table(kind, lists.with_columns(cause=causes)))


@torch.no_grad()
def _steered(
    score: Scorer,
    like: SparseMatrix,
    k: int,
    rules: Mapping[Kind, Steering],
    is_open: Callable[[Kind, int], Marks],
) -> dict[Kind, SparseMatrix]:
    """A row at a time. The results have the shape and the device of `like`."""
    device, found = like.columns.device, {kind: list[tuple[Tensor, Tensor]]() for kind in rules}
    for rows in torch.arange(len(like), device=device).split(block_rows(like.width, device)):
        scores = score(rows).float().numpy(force=True)
        for kind, steering in rules.items():
            items = np.full((len(rows), min(k, like.width)), -1)
            for place, row in enumerate(rows.tolist()):
                listed = steering.listed(scores[place], is_open(kind, row), k)
                items[place, : len(listed)] = listed
            values = np.take_along_axis(scores, items, 1)
            found[kind].append((torch.from_numpy(items), torch.from_numpy(values)))
    lists = {}
    for kind, blocks in found.items():
        columns, entries = (torch.cat(parts).to(device) for parts in zip(*blocks, strict=True))
        lists[kind] = SparseMatrix.of_padded(columns, entries, columns >= 0, like.width)
    return lists


def _rows_of(matrix: SparseMatrix) -> Callable[[int], Integers]:
    offsets, columns = matrix.offsets.numpy(force=True), matrix.columns.numpy(force=True)
    return lambda row: columns[offsets[row] : offsets[row + 1]]


def _table(served: ShopModel, kind: Kind, owners: pl.Series, lists: SparseMatrix) -> pl.DataFrame:
    parts = lists.rows, lists.places, lists.columns, lists.values
    rows, places, items, scores = (part.numpy(force=True) for part in parts)
    columns = {"rank": places + 1, "item_id": served.offer.index.ids.gather(items), "score": scores}
    return pl.DataFrame({kind.owner: owners.gather(rows), **columns})
