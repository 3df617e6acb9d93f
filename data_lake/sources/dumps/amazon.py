"""Amazon 2014, 2018 and 2023: reviews, ratings or benchmark splits, and what lies beside them."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Self

import polars as pl

from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.prepare.splits import SPLITS
from winnowrec.data_lake.sources.formats import cells
from winnowrec.data_lake.sources.formats.blocks import first_lines, kind_of
from winnowrec.data_lake.sources.formats.markup import plain
from winnowrec.data_lake.sources.formats.separated import cells_in, separated_batches
from winnowrec.data_lake.sources.intake import Intake, Screen
from winnowrec.data_lake.sources.raw import ITEMS, Source, Vectors, blank_as_null

from . import amazon_features, amazon_meta, json_dumps
from .csv_dumps import read_interactions

_IMAGE_FOLDERS = ("images", "pictures", "photos")
_BEFORE_2023 = {
    "user_id": "reviewerID", "item_id": "asin", "rating": "overall", "timestamp": "unixReviewTime",
}  # fmt: skip
_OF_2023 = {
    "user_id": "user_id", "item_id": "parent_asin", "rating": "rating", "timestamp": "timestamp",
}  # fmt: skip
_SPLIT_NAMES: list[str] = SPLITS.categories.to_list()
# The first of these that is there gives the interactions.
_CHOICES = (_SPLIT_NAMES, ["reviews"], ["table"], ["ratings"])
_ASIN = re.compile(r"B[0-9A-Z]{9}|\d{9}[\dX]")
_RATING_AND_TIME = re.compile(r"[0-5](\.\d+)?,\d+")
_SAMPLED_LINES = 200


class AmazonSource(Source):
    kind = "amazon"
    lists_unsold_items = False

    @classmethod
    def among(cls, paths: Sequence[Path]) -> Self | None:
        roles = [(_role(path), path) for path in paths]
        found = {role for role, _ in roles}
        if not (chosen := next((names for names in _CHOICES if found.intersection(names)), None)):
            return None
        for name in (name for name in chosen if name not in found):
            raise InputError(f"The benchmark split in {paths[0].parent} lacks its {name} file.")
        wanted = {*chosen, "meta", "image_vectors"}
        source = cls(json_dumps.by_role((role, path) for role, path in roles if role in wanted))
        source.images = next((p for p in paths if p.name in _IMAGE_FOLDERS and p.is_dir()), None)
        return source

    def interactions(self, intake: Intake) -> Iterator[pl.DataFrame]:
        for role, path in self.files.items():
            if role == "reviews" and "reviewerID" in json_dumps.keys_in(path):
                yield from json_dumps.reviews(intake, path, _BEFORE_2023, ["summary", "reviewText"])
            elif role == "reviews":
                yield from json_dumps.reviews(intake, path, _OF_2023, ["title", "text"])
            elif role == "ratings":
                yield from _ratings(intake.screen(path))
            elif role == "table":
                yield read_interactions(intake, path, {})
            elif role in _SPLIT_NAMES:
                yield read_interactions(intake, path, {}).with_columns(split=pl.lit(role, SPLITS))

    def items(self, intake: Intake, sold: pl.Series | None) -> pl.DataFrame:
        if features := self.files.get("image_vectors"):
            amazon_features.check(features)
        meta = self.files.get("meta")
        return amazon_meta.read(intake.screen(meta), sold) if meta else ITEMS.to_frame()

    def texts(self, places: pl.Series) -> pl.Series:
        return plain(super().texts(places))

    def vectors(self, modality: str, item_ids: pl.Series) -> Vectors:
        return amazon_features.read(self.files["image_vectors"], item_ids)


def _role(path: Path) -> str | None:
    if not path.is_file():
        return None
    if kind_of(path) == ".b":
        return "image_vectors"
    if kind_of(path) == ".csv":
        return _csv_role(path)
    keys = json_dumps.keys_in(path)
    if "reviewerID" in keys or keys >= {"user_id", "parent_asin"}:
        return "reviews"
    describes = keys & {"asin", "parent_asin"} and "user_id" not in keys
    # By name too, so that a damaged one is reported and not passed over.
    is_meta = describes or amazon_meta.is_literal(path) or amazon_meta.is_named(path)
    return "meta" if is_meta else None


def _csv_role(path: Path) -> str | None:
    rows = _first_rows(path)
    header = {cell.lower() for cell in rows[0]} if rows else set()
    if header >= {"reviewerid", "asin"} or header >= {"user_id", "parent_asin"}:
        return next((name for name in _SPLIT_NAMES if f".{name}." in path.name.lower()), "table")
    rated = [bool(_RATING_AND_TIME.fullmatch(",".join(row[2:]))) for row in rows]
    return "ratings" if rated and rated[0] and 2 * sum(rated) > len(rated) else None


def _first_rows(path: Path) -> list[list[str]]:
    lines = (line.decode(errors="replace").strip() for line in first_lines(path, _SAMPLED_LINES))
    return [cells_in(line.replace("\r", ""), ",") for line in lines if line]


def _ratings(screen: Screen) -> Iterator[pl.DataFrame]:
    names = [*_id_columns(screen.path), "rating", "timestamp"]
    for batch, lines in separated_batches(screen, ",", len(names), 0):
        batch.columns = names
        rows = batch.select(blank_as_null(pl.all()), line=lines)
        rows = rows.filter(pl.any_horizontal(pl.col(names).is_not_null()))
        screen.require_filled(rows, "user_id", "item_id")
        yield cells.parsed(screen, rows)


def _id_columns(path: Path) -> tuple[str, str]:
    """There is no header. 2014 has the user first and 2018 the item, which the ASINs show."""
    rows = [row for row in _first_rows(path) if len(row) > 1]
    first, second = (2 * sum(bool(_ASIN.fullmatch(r[n])) for r in rows) > len(rows) for n in (0, 1))
    if first != second:
        return ("item_id", "user_id") if first else ("user_id", "item_id")
    if path.name.lower().startswith("ratings_"):
        return "user_id", "item_id"
    raise InputError(
        f"{path} has no header, and its ids do not show which column is the item. Give it the "
        "header user_id,item_id,rating,timestamp in its order, and add it with --interactions."
    )
