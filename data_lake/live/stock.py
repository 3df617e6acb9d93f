"""Live changes of stock and price, laid over a table of items."""

from datetime import datetime

import polars as pl

from winnowrec.data_lake.sources.raw import completed


def with_changes(items: pl.DataFrame, changes: pl.DataFrame) -> pl.DataFrame:
    """`items` has item_id and `available`. A change of any other item is passed over."""
    value = pl.col("value")
    for field, new in (("available", value > 0), ("price", value)):
        if len(changed := changes.filter(field=field).select("item_id", new=new)):
            items = completed(items, pl.Schema({field: changed.schema["new"]}))
            items = items.join(changed, "item_id", "left", maintain_order="left")
            items = items.with_columns(pl.coalesce("new", field).alias(field)).drop("new")
    return items


def not_overruled(
    changes: pl.DataFrame, listed: pl.DataFrame, written_at: datetime
) -> pl.DataFrame:
    """An items file overrules the changes from before it, in the columns that it has."""
    stated = [
        field for field in ("available", "price") if field in listed and listed[field].count()
    ]
    is_listed = pl.col("item_id").is_in(listed["item_id"].implode())
    is_left_open = is_listed & ~pl.col("field").is_in(stated)
    return changes.filter((pl.col("received_at") > written_at) | is_left_open)
