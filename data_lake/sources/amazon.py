"""Amazon 2014 and 2018: a reviews file, perhaps a `meta_` file, perhaps a folder of pictures."""

import ast
import html
from pathlib import Path
from typing import Any

import polars as pl

from ..errors import InputError
from . import cells
from .raw import (
    INTERACTIONS,
    ITEMS,
    RawData,
    Source,
    blank_as_null,
    conform,
    one_row_an_item,
    open_text,
    read_json_lines,
    reading,
    require_filled,
)

_SUFFIXES = (".json", ".json.gz", ".jsonl", ".jsonl.gz")
_PICTURE_FOLDERS = ("images", "pictures", "photos")
# Stated, because a key may be absent from any number of the first rows.
_REVIEW = pl.Schema(
    {
        "reviewerID": pl.String(),
        "asin": pl.String(),
        "overall": pl.String(),
        "unixReviewTime": pl.String(),
        "summary": pl.String(),
        "reviewText": pl.String(),
    }
)
_META = pl.Schema(
    {
        "asin": pl.String(),
        "title": pl.String(),
        "brand": pl.String(),
        "description": pl.List(pl.String),
        "category": pl.List(pl.String),
    }
)
_MARKUP = r"(?is)<(script|style)\b.*?</(script|style)>|</?[a-z!][^<>]*>"


class AmazonSource(Source):
    kind = "amazon"
    lists_unsold_items = False

    def __init__(self, path: Path) -> None:
        """`path` is the folder, or a reviews file alone."""
        found = json_files(path)
        reviews = [file for file in found if not file.name.lower().startswith("meta")]
        meta = [file for file in found if file not in reviews]
        if len(reviews) != 1 or len(meta) > 1:
            names = ", ".join(file.name for file in found)
            raise InputError(
                f"An Amazon folder holds one reviews file and at most one meta_ file, and {path} "
                f"has {names}. Give each category a folder of its own."
            )
        self.files = {"reviews": reviews[0], **({"meta": meta[0]} if meta else {})}
        self.pictures = next((path / n for n in _PICTURE_FOLDERS if (path / n).is_dir()), None)

    def read(self) -> RawData:
        meta = self.files.get("meta")
        items = _read_meta(meta) if meta else ITEMS.to_frame()
        return RawData(_read_reviews(self.files["reviews"]), items)


def json_files(path: Path) -> list[Path]:
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    return [f for f in files if f.name.lower().endswith(_SUFFIXES) and not f.name.startswith(".")]


def _read_reviews(path: Path) -> pl.DataFrame:
    with reading(path):
        rows = read_json_lines(path, schema=_REVIEW, row_index_name="row", row_index_offset=1)
    if rows["reviewerID"].is_null().all():
        raise InputError(
            f"{path} has no reviewerID, so it is not an Amazon 2014 or 2018 reviews file. "
            "Add other tables with --interactions."
        )
    require_filled(path, rows, "reviewerID", "asin")
    rows = rows.select(
        "row",
        user_id="reviewerID",
        item_id="asin",
        rating="overall",
        timestamp="unixReviewTime",
        text=pl.concat_str("summary", "reviewText", separator=" ", ignore_nulls=True),
    )
    parsed = cells.ratings(path, rows), cells.times(path, rows), _plain(rows["text"])
    return conform(rows.with_columns(parsed), INTERACTIONS)


def _read_meta(path: Path) -> pl.DataFrame:
    with reading(path), open_text(path) as lines:
        is_2014 = lines.readline().startswith("{'")
        lines.seek(0)
        if is_2014:
            records = (_literal(line, n) for n, line in enumerate(lines, 1) if line.strip())
            rows = pl.DataFrame(records, _META)
        else:
            # A missing list may be written {}. A broken line becomes one without an asin.
            rows = read_json_lines(path, schema=_META, ignore_errors=True)
    require_filled(path, rows.with_row_index("row", 1), "asin")
    names = rows["category"].explode().unique().drop_nulls()
    plain_names = pl.element().replace(names, _plain(names)).drop_nulls()
    items = rows.select(
        item_id="asin",
        title=_plain(rows["title"]),
        brand=_plain(rows["brand"]),
        description=_plain(rows["description"].list.join(" ")),
        categories=pl.col("category").list.eval(plain_names).list.unique(maintain_order=True),
    )
    return one_row_an_item(items)


def _literal(line: str, number: int) -> dict[str, Any]:
    """A line of 2014 metadata, a Python literal, in the shape of 2018. Parsing it runs nothing."""
    try:
        record = ast.literal_eval(line.strip())
        paths = record.get("categories", [])
    except (SyntaxError, ValueError, AttributeError) as error:
        raise ValueError(f"line {number} is not a record") from error
    return {
        **{key: record.get(key) for key in ("asin", "title", "brand")},
        "description": [record.get("description")],
        "category": [name for path in paths for name in path],
    }


def _plain(texts: pl.Series) -> pl.Series:
    """Without HTML tags and entities; null where nothing is left, or only an empty container."""
    texts = texts.str.replace_all(_MARKUP, " ")
    entities = texts.str.extract_all(r"&#?\w+;").explode().unique().drop_nulls()
    texts = texts.str.replace_many({entity: html.unescape(entity) for entity in entities})
    texts = texts.str.replace_all(r"\s{2,}|[^\S ]", " ").replace(["{}", "[]"], None)
    return pl.select(blank_as_null(pl.lit(texts))).to_series()
