"""Live changes of stock and price, laid over a table of items."""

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
