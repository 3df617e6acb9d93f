"""Amazon's item metadata. Ranks, prices, average ratings and also-bought lists are never read."""

import ast
import re
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.sources.formats.blocks import first_lines, kind_of
from winnowrec.data_lake.sources.formats.json_lines import Parse, json_batches, parse_json
from winnowrec.data_lake.sources.formats.markup import plain
from winnowrec.data_lake.sources.formats.table_file import JSON_KINDS
from winnowrec.data_lake.sources.intake import Screen
from winnowrec.data_lake.sources.raw import ITEMS, blank_as_null, conform

from . import json_dumps

_TEXT, _TEXTS = pl.String(), pl.List(pl.String)
_IMAGE_KEYS = ("imageURLHighRes", "image", "imageURL")
_OF_2014 = {
    **dict.fromkeys(["asin", "title", "brand", "description", "imUrl"], _TEXT),
    "categories": pl.List(_TEXTS),
}
_OF_2018 = {
    **dict.fromkeys(["asin", "title", "brand"], _TEXT),
    **dict.fromkeys(["description", "feature", "category", *_IMAGE_KEYS], _TEXTS),
}
_OF_2023 = {
    **dict.fromkeys(["parent_asin", "title", "store"], _TEXT),
    **dict.fromkeys(["description", "features", "categories"], _TEXTS),
    "images": pl.List(pl.Struct({"large": _TEXT, "variant": _TEXT})),
}
_LEADING_ASIN = re.compile(rb"\{'asin': '(\w+)'")
# 2018's crawler took some pages' script for the title, and their details for bullets or categories.
_SCRIPT = r"\.getTime\(\)"
_AGGREGATE = r"(?i)(average\s+customer\s+review|best\s*sellers?\s+rank)\s*:"


def is_named(path: Path) -> bool:
    return path.name.lower().startswith("meta") and kind_of(path) in JSON_KINDS


def is_literal(path: Path) -> bool:
    """2014 has a Python literal on each line."""
    lines = first_lines(path, 5) if kind_of(path) in JSON_KINDS else []
    return any(line.startswith(b"{'") for line in lines)


def read(screen: Screen, sold: pl.Series | None) -> pl.DataFrame:
    keys = json_dumps.keys_in(screen.path)
    parse: Parse = parse_json
    if is_literal(screen.path):
        schema, columns = _OF_2014, _columns_2014
        parse = partial(_literal, None if sold is None else set(sold))
    elif "parent_asin" in keys:
        schema, columns = _OF_2023, _columns_2023
    elif keys & {"imUrl", "salesRank", "related", "categories"} and "category" not in keys:
        schema, columns = _OF_2014, _columns_2014  # as people convert it to JSON
    elif "asin" in keys:
        schema, columns = _OF_2018, _columns_2018
    else:
        raise InputError(f"{screen.path} is not Amazon metadata: its first lines have no asin.")
    parts = [ITEMS.to_frame()]
    for batch, lines in json_batches(screen, pl.Schema(schema), parse):
        rows = batch.select(line=lines, **columns()).with_columns(blank_as_null(pl.col("item_id")))
        screen.require_filled(rows, "item_id")
        parts.append(_cleaned(json_dumps.sold_only(screen.passed(rows), sold)))
    items = pl.concat(parts)
    if sold is not None and items.is_empty():
        raise InputError(
            f"{screen.path} describes none of the reviewed items. Is it of another category?"
        )
    return items


def _literal(sold: set[str] | None, line: bytes) -> Any:
    """Parsing runs nothing. It is slow, so an item that is not wanted is spared it."""
    if sold and (start := _LEADING_ASIN.match(line)) and (asin := start[1].decode()) not in sold:
        return {"asin": asin}
    return ast.literal_eval(line.decode().strip())


def _columns_2014() -> dict[str, Any]:
    paths = pl.col("categories").list.eval(pl.element().explode())
    texts = {name: name for name in ("title", "brand", "description")}
    return {"item_id": "asin", **texts, "categories": paths, "image": "imUrl"}


def _columns_2018() -> dict[str, Any]:
    return {
        "item_id": "asin",
        "title": "title",
        "brand": "brand",
        "description": _description("feature"),
        "categories": _without_aggregates("category"),
        "image": pl.coalesce(pl.col(key).list.first() for key in _IMAGE_KEYS),
    }


def _columns_2023() -> dict[str, Any]:
    """`large` is always there, and `hi_res` often not. The main image need not be the first."""
    images, large = pl.col("images"), pl.element().struct["large"]
    main = images.list.eval(large.filter(pl.element().struct["variant"] == "MAIN"))
    return {
        "item_id": "parent_asin",
        "title": "title",
        "brand": "store",
        "description": _description("features"),
        "categories": "categories",
        "image": pl.coalesce(main.list.first(), images.list.eval(large).list.first()),
    }


def _description(bullets: str) -> pl.Expr:
    texts = (_without_aggregates(key).list.join(" ") for key in (bullets, "description"))
    return pl.concat_str(texts, separator=" ", ignore_nulls=True)


def _without_aggregates(key: str) -> pl.Expr:
    """Average ratings and sales ranks count held-out rows."""
    return pl.col(key).list.filter(~pl.element().str.contains(_AGGREGATE))


def _cleaned(rows: pl.DataFrame) -> pl.DataFrame:
    names = rows["categories"].explode().unique().drop_nulls()
    plain_names = pl.element().replace(names, plain(names)).drop_nulls()
    cleaned = rows.with_columns(
        *(plain(rows[column]) for column in ("title", "brand", "description")),
        pl.col("categories").list.eval(plain_names).list.unique(maintain_order=True),
        pl.concat_list(blank_as_null(pl.col("image"))).list.drop_nulls(),
    )
    title = pl.when(~pl.col("title").str.contains(_SCRIPT)).then("title")
    return conform(cleaned.with_columns(title), ITEMS)
