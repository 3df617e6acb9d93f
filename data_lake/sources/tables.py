"""A shop's own tables: interactions, perhaps items, perhaps a folder of pictures."""

from collections.abc import Mapping
from pathlib import Path

import polars as pl

from ..errors import InputError, unknown
from . import cells
from .raw import (
    INTERACTIONS,
    ITEMS,
    RawData,
    Source,
    blank_as_null,
    conform,
    one_row_an_item,
    reading,
)
from .table_file import Spellings, read_table

_ITEM_ID = ["item_id", "product_id", "sku", "parent_asin", "asin", "item", "product"]
_INTERACTION_HEADERS = {
    "user_id": ["user_id", "customer_id", "reviewer_id", "user", "customer"],
    "item_id": _ITEM_ID,
    "rating": ["rating", "stars", "overall"],
    "timestamp": ["timestamp", "unix_review_time", "datetime", "created_at", "date", "time"],
    "text": ["text", "review_text", "review"],
    "split": ["split", "x_label"],
}
_ITEM_HEADERS = {
    "item_id": [*_ITEM_ID, "id"],
    "title": ["title", "name"],
    "description": ["description"],
    "brand": ["brand"],
    "categories": ["categories", "category"],
    "image": ["image"],
}


class TablesSource(Source):
    kind = "tables"
    is_dump = False

    def __init__(
        self,
        interactions: Path,
        items: Path | None,
        pictures: Path | None,
        columns: Mapping[str, str],
    ) -> None:
        """`columns` gives the files' own header for any of our column names."""
        for name in columns.keys() - {*INTERACTIONS, *ITEMS}:
            raise unknown("column", name, [*INTERACTIONS, *ITEMS], "Write --map OURS=YOURS.")
        self.files = {"interactions": interactions} | ({"items": items} if items else {})
        self.pictures = pictures
        self.columns = columns

    def read(self) -> RawData:
        rows = read_interactions(self.files["interactions"], self.columns).drop("row")
        if "items" not in self.files:
            for name in self.columns.keys() - set(INTERACTIONS):
                raise InputError(f"{name} is a column of the items file. Give one with --items.")
            return RawData(rows, ITEMS.to_frame())
        items = _read_items(self.files["items"], self.columns)
        if not items["item_id"].is_in(rows["item_id"].implode()).any():
            raise InputError(
                f"No item of {self.files['items']} has an interaction; the interactions have ids "
                f"such as {rows['item_id'][0]!r}. Check that both files spell ids alike."
            )
        return RawData(rows, items)


def read_interactions(path: Path, columns: Mapping[str, str]) -> pl.DataFrame:
    """The columns of `INTERACTIONS`, and `row`."""
    rows = _read(path, _INTERACTION_HEADERS, columns, ("user_id", "item_id"))
    if rows.is_empty():
        raise InputError(f"{path} has a header and no interactions.")
    readers = {"rating": cells.ratings, "timestamp": cells.times, "split": cells.split_names}
    with reading(path):
        parsed = {name: read(path, rows) for name, read in readers.items() if name in rows.columns}
        return conform(rows.with_columns(**parsed), INTERACTIONS).with_columns(rows["row"])


def _read_items(path: Path, columns: Mapping[str, str]) -> pl.DataFrame:
    rows = _read(path, _ITEM_HEADERS, columns, ("item_id",))
    with reading(path):
        if "categories" in rows.columns:
            names = pl.col("categories")
            if not isinstance(rows.schema["categories"], pl.List):
                names = names.cast(pl.String).str.split("|")
            tidy = blank_as_null(pl.element().cast(pl.String)).drop_nulls()
            rows = rows.with_columns(names.list.eval(tidy).list.unique(maintain_order=True))
        return one_row_an_item(rows)


def _read(
    path: Path, headers: Spellings, columns: Mapping[str, str], id_columns: tuple[str, ...]
) -> pl.DataFrame:
    """A mapped column must be there. The two files may spell item_id differently."""
    mapped = {name: header for name, header in columns.items() if name in headers}
    spellings = {**headers, **{name: [header] for name, header in mapped.items()}}
    if "item_id" in mapped:
        # In a database's export, the interactions' own `id` numbers the rows.
        names_rows = "user_id" in id_columns and mapped["item_id"].lower() == "id"
        usual = headers["item_id"]
        spellings["item_id"] = [*usual, "id"] if names_rows else [mapped["item_id"], "item_id"]
    rows = read_table(path, spellings, required=[*id_columns, *mapped])
    with reading(path):
        return rows.with_columns(cells.ids(path, rows, column) for column in id_columns)
