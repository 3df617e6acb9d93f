"""A shop's items file: its variants, and which of its rows the interactions' ids mean."""

import json

import polars as pl

from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.sources.formats import cells
from winnowrec.data_lake.sources.formats.blocks import reading
from winnowrec.data_lake.sources.formats.columns import Columns
from winnowrec.data_lake.sources.formats.markup import plain, unescaped
from winnowrec.data_lake.sources.formats.numbers import as_amounts
from winnowrec.data_lake.sources.formats.table_file import OTHERS, TableFile
from winnowrec.data_lake.sources.intake import Screen
from winnowrec.data_lake.sources.raw import ITEMS, completed, conform, tidy_names

_IDS = ("item_id", "other_id", "group_id")
_INHERITED = ("title", "description", "brand", "categories", "image", "is_shown")


def read_products(screen: Screen, columns: Columns) -> pl.DataFrame:
    """A row for each of the file's, with `other_id` if it has a second kind of id."""
    rows = TableFile(screen, columns, keeps_others=True).read()
    rows = rows.with_columns(cells.shop_ids(screen, rows, name) for name in _IDS if name in rows)
    ids = pl.coalesce(name for name in _IDS if name in rows)
    is_total = ids.str.contains(r"(?i)^((grand )?totals?|sum):?$").fill_null(False)
    rows = rows.filter(~is_total | (pl.col("line") < pl.col("line").max()))
    screen.require_filled(rows.with_columns(item_id=ids), "item_id")
    rows = cells.parsed(screen, rows)
    with reading(screen.path):
        rows = _with_stock(_with_content(rows, screen))
        rows = _with_groups(rows) if "group_id" in rows else rows
        if "is_shown" in rows:
            rows = rows.with_columns(
                available=pl.col("available") & pl.col("is_shown").fill_null(True)
            )
        rows = rows.with_columns(item_id=ids)
        return conform(rows, ITEMS).hstack(rows.select(pl.col("^other_id$")))


def matched(rows: pl.DataFrame, sold: pl.Series | None, file: object) -> pl.DataFrame:
    """One row an item, under the id that the interactions give it."""
    if sold is None:
        return _merged(rows)
    known = {name: sold.is_in(rows[name].implode()).sum() for name in _IDS if name in rows}
    if 2 * known["item_id"] < len(sold) <= 2 * max(known.values()):
        rows = rows.with_columns(item_id=pl.coalesce(max(known, key=known.__getitem__), "item_id"))
    items, item_id = _merged(rows), pl.col("item_id")
    spelling = item_id.str.to_lowercase().str.strip_chars_start("0")
    items = _respelt(items, sold, spelling, spelling)
    for name in (item_id, item_id.str.replace(r"^(.*) - .*$", "${1}")):  # as in `Shirt - Small`
        items = _respelt(items, sold, pl.col("title"), name)
    if not items["item_id"].is_in(sold.implode()).any():
        raise InputError(
            f"No item of {file} has an interaction; the interactions have ids such as "
            f"{sold.min()!r}. Check that both files spell ids alike."
        )
    return items


def _with_content(rows: pl.DataFrame, screen: Screen) -> pl.DataFrame:
    for name, cleaned in (("title", unescaped), ("brand", unescaped), ("description", plain)):
        if name in rows:
            rows = rows.with_columns(cleaned(rows[name].cast(pl.String)).alias(name))
    names = [name for name in ("categories", "subcategories") if name in rows]
    if lists := [_names_in(rows[name], screen.headers[name]) for name in names]:
        joined = tidy_names(pl.concat_list(pl.lit(one).fill_null([]) for one in lists))
        rows = rows.with_columns(categories=pl.when(joined.list.len() > 0).then(joined))
    if "image" in rows:
        urls = pl.col("image")
        if not isinstance(rows.schema["image"], pl.List):
            urls = urls.cast(pl.String).str.replace_all(r",\s*(https?://)", "|${1}").str.split("|")
        rows = rows.with_columns(tidy_names(urls))
    if prices := [pl.lit(as_amounts(rows[n])) for n in ("sale_price", "price") if n in rows]:
        rows = rows.with_columns(price=pl.coalesce(prices))
    if OTHERS in rows:
        filled = ({k: v for k, v in one.items() if v is not None} for one in rows[OTHERS].to_list())
        texts = [
            json.dumps(one, ensure_ascii=False, default=str) if one else None for one in filled
        ]
        rows = rows.with_columns(pl.Series(OTHERS, texts, pl.String))
    return rows


def _names_in(column: pl.Series, header: str) -> pl.Series:
    """From lists, lists written as text, or names parted by bars, or else by commas. Each level
    of `Clothing > Shirts` is a name."""
    if isinstance(column.dtype, pl.List):
        return column.cast(pl.List(pl.String))
    texts = column.cast(pl.String)
    if texts.str.contains(r"""^\s*[\[{]|^'""").all():
        quoted = texts.str.extract_all(
            r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[^\s,\[\]{}][^,\[\]{}]*"""
        )
        return quoted.list.eval(pl.element().str.replace(r"""^['"](.*)['"]$""", "${1}"))
    if not texts.str.contains("|", literal=True).any():
        is_words = header.endswith(":token_seq") and not texts.str.contains(",").any()
        texts = texts.str.replace_all(" " if is_words else r"(^|[^\\]),", "${1}|")
    return unescaped(texts).str.replace_many([" > ", "\\,"], ["|", ","]).str.split("|")


def _with_stock(rows: pl.DataFrame) -> pl.DataFrame:
    """By the other columns of Shopify's and WooCommerce's exports."""
    rows = completed(rows, pl.Schema({"available": pl.Boolean()}))
    words = {name: pl.col(name).cast(pl.String).str.to_lowercase() for name in rows.columns}
    sells_anyway = [words["tracker"].is_null()] if "tracker" in rows else []
    sells_anyway += [words["policy"] == "continue"] if "policy" in rows else []
    if sells_anyway:  # a row with no price only adds an image
        anyway = pl.when(pl.any_horizontal(sells_anyway), pl.col("price").is_not_null()).then(True)
        rows = rows.with_columns(available=anyway.otherwise("available"))
    hidden = ["false", "0", "-1", "draft", "archived"]
    if shown := [~words[name].is_in(hidden) for name in ("published", "status") if name in rows]:
        rows = rows.with_columns(is_shown=pl.all_horizontal(shown))
    return rows


def _with_groups(rows: pl.DataFrame) -> pl.DataFrame:
    """A variant takes from its group what its own row leaves empty."""
    group, own = pl.col("group_id"), pl.col("item_id")
    if "other_id" in rows:  # WooCommerce names a parent with no SKU as `id:44`
        own = pl.coalesce("item_id", "other_id")
        group = group.str.strip_prefix("id:")
    group = pl.when(group != "0").then(group)
    is_parent = own.is_in(group.implode()).fill_null(False)
    rows = rows.with_columns(
        group_id=group.fill_null(pl.when(is_parent).then(own)), is_parent=is_parent
    )
    in_group = pl.col("group_id").is_not_null()
    for name in (name for name in _INHERITED if name in rows):
        first = pl.col(name).sort_by(~pl.col("is_parent"), maintain_order=True).drop_nulls().first()
        rows = rows.with_columns(
            pl.col(name).fill_null(pl.when(in_group).then(first.over("group_id")))
        )
    return rows.filter(own.is_not_null() | own.is_null().all().over("group_id"))


def _merged(rows: pl.DataFrame) -> pl.DataFrame:
    """Of one id's rows the last that is filled counts. It is available if any of them is."""
    rows = rows.drop("other_id", strict=False)
    if rows["item_id"].is_unique().all():
        return rows
    images = pl.col("image").explode(empty_as_null=False).drop_nulls().unique(maintain_order=True)
    return rows.group_by("item_id", maintain_order=True).agg(
        pl.exclude("available", "image", "price").drop_nulls().last(),
        pl.col("^price$").min(),
        images,
        pl.max("available"),
    )


def _respelt(items: pl.DataFrame, sold: pl.Series, key: pl.Expr, sold_key: pl.Expr) -> pl.DataFrame:
    """An item that nobody has, under each unlisted id that can mean only it."""
    unlisted = (
        sold.to_frame("item_id").join(items, "item_id", "anti").select(id="item_id", key=sold_key)
    )
    unsold = items.filter(~pl.col("item_id").is_in(sold.implode())).with_columns(key=key)
    meant = unsold.filter(pl.col("key").is_unique()).join(
        unlisted.sort("id"), "key", maintain_order="right"
    )
    others = items.join(meant, "item_id", "anti", maintain_order="left")
    return pl.concat([others, meant.with_columns(item_id="id").select(items.columns)])
