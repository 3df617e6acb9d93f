"""A shop's own tables: interactions, perhaps items, perhaps a folder of pictures."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import polars as pl

from ..errors import InputError, unknown
from . import cells
from .blocks import reading
from .intake import Intake, Screen
from .raw import ITEMS, Source, conform, tidy_names
from .table_file import Spellings, TableFile

_ITEM_ID = [
    "item_id",
    "product_id",
    "sku",
    "parent_asin",
    "asin",
    "item",
    "product",
    "article_id",
    "business_id",
]
_INTERACTION_HEADERS = {
    "user_id": [
        "user_id",
        "customer_id",
        "reviewer_id",
        "user",
        "customer",
        "client_id",
        "visitor_id",
    ],
    "item_id": _ITEM_ID,
    "rating": ["rating", "stars", "overall"],
    "timestamp": ["timestamp", "unix_review_time", "datetime", "created_at", "date", "time"],
    "text": ["text", "review_text", "review"],
    "split": ["split", "x_label"],
}
_ITEM_HEADERS = {
    "item_id": [*_ITEM_ID, "id"],
    "title": ["title", "name", "product_name", "item_name"],
    "description": ["description"],
    "brand": ["brand"],
    "categories": ["categories", "category"],
    "image": ["image", "image_url"],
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
        known = _INTERACTION_HEADERS.keys() | _ITEM_HEADERS.keys()
        for name in columns.keys() - known:
            raise unknown("column", name, known, "Write --map OURS=YOURS.")
        self.files = {"interactions": interactions} | ({"items": items} if items else {})
        self.pictures = pictures
        self.columns = columns

    def interactions(self, intake: Intake) -> Iterator[pl.DataFrame]:
        if "items" not in self.files:
            for name in self.columns.keys() - _INTERACTION_HEADERS.keys():
                raise InputError(f"{name} is a column of the items file. Give one with --items.")
        yield read_interactions(intake, self.files["interactions"], self.columns)

    def items(self, intake: Intake, sold: pl.Series | None) -> pl.DataFrame:
        if not (path := self.files.get("items")):
            return ITEMS.to_frame()
        screen = intake.screen(path)
        items = cells.parsed(screen, _table(screen, _ITEM_HEADERS, self.columns, "item_id").read())
        with reading(path):
            for column in {"categories", "image"} & set(items.columns):
                names = pl.col(column)
                if not isinstance(items.schema[column], pl.List):
                    names = names.cast(pl.String).str.split("|")
                items = items.with_columns(tidy_names(names))
            items = conform(items, ITEMS)
        if sold is not None and not items["item_id"].is_in(sold.implode()).any():
            raise InputError(
                f"No item of {path} has an interaction; the interactions have ids "
                f"such as {sold.min()!r}. Check that both files spell ids alike."
            )
        return items


def read_interactions(intake: Intake, path: Path, columns: Mapping[str, str]) -> pl.DataFrame:
    """All at once, since only a whole column shows how its dates are written."""
    screen = intake.screen(path)
    batches = _table(screen, _INTERACTION_HEADERS, columns, "user_id", "item_id").batches()
    return cells.parsed(screen, pl.concat(map(intake.noting_text, batches)))


def _table(screen: Screen, headers: Spellings, columns: Mapping[str, str], *ids: str) -> TableFile:
    """A mapped column must be there. The two files may spell item_id differently."""
    mapped = {name: header for name, header in columns.items() if name in headers}
    spellings = {**headers, **{name: [header] for name, header in mapped.items()}}
    if "item_id" in mapped:
        # In a database's export, the interactions' own `id` numbers the rows.
        names_rows = "user_id" in ids and mapped["item_id"].lower() == "id"
        usual = headers["item_id"]
        spellings["item_id"] = [*usual, "id"] if names_rows else [mapped["item_id"], "item_id"]
    return TableFile(screen, spellings, [*ids, *mapped])
