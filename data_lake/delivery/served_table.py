"""The served lists of one kind, with what a shop needs to show them."""

import polars as pl

from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.records.list_kinds import Kind
from winnowrec.data_lake.records.serving import Serving
from winnowrec.data_lake.records.stage_records import ListsRecord
from winnowrec.data_lake.sources.raw import completed

_COLUMNS = pl.Schema(
    {
        "rank": pl.Int32(),
        "item_id": pl.String(),
        "title": pl.String(),
        "price": pl.Float64(),
        "score": pl.Float32(),
        "reason": pl.String(),
        "run_id": pl.String(),
    }
)


def served_table(serving: Serving, kind: Kind, k: int | None) -> pl.DataFrame:
    """The columns are always the same: the kind's owner, and then those of `_COLUMNS`."""
    retrain = f"winnowrec run {serving.dataset} --select recommendations"
    if not (lists := serving.lists()):
        raise InputError(f"{serving.dataset} serves no lists yet. Run: {retrain}")
    if not lists.has_table(kind.table):
        raise InputError(
            f"no {kind} lists are served. A champion that ranks no baskets has no together or "
            f"similar. For any other, run: {retrain}"
        )
    items = serving.lake.get(*ListsRecord.of(lists).inputs["items"])
    for part in (lists.only(kind.table), items.only("items")):
        part.require_undamaged()
    rows = lists.read(kind.table)
    rows = rows.filter(pl.col("rank") <= k) if k else rows
    described = items.read("items", "^(item_id|title|price)$")
    rows = rows.join(described, "item_id", "left", maintain_order="left")
    return completed(rows, _COLUMNS).select(kind.owner, *_COLUMNS).cast(_COLUMNS)
