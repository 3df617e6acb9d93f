"""Yelp's open dataset, old and new: reviews or tips, businesses, friends and photos."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Self

import polars as pl

from winnowrec.data_lake.sources.intake import Intake
from winnowrec.data_lake.sources.raw import ITEMS, Source, tidy_names

from . import json_dumps

_ROLES = {
    "photos": {"photo_id", "business_id"},
    "reviews": {"user_id", "business_id", "stars"},
    "tips": {"user_id", "business_id"},
    "businesses": {"business_id", "name"},
    "users": {"user_id", "friends"},
}
_REVIEW = {"user_id": "user_id", "item_id": "business_id", "rating": "stars", "timestamp": "date"}
_BUSINESS = ("business_id", "name", "city", "state", "categories")


class YelpSource(Source):
    kind = "yelp"
    lists_unsold_items = False

    @classmethod
    def among(cls, paths: Sequence[Path]) -> Self | None:
        files = json_dumps.by_role((role(path), path) for path in paths)
        if "reviews" in files:
            files.pop("tips", None)
        return cls(files) if files.keys() & {"reviews", "tips"} else None

    def use_photos(self, listing: Path) -> None:
        self.files["photos"], self.images = listing, listing.parent / "photos"

    def interactions(self, intake: Intake) -> Iterator[pl.DataFrame]:
        path = self.files.get("reviews") or self.files["tips"]
        return json_dumps.reviews(intake, path, _REVIEW, ["text"])

    def items(self, intake: Intake, sold: pl.Series | None) -> pl.DataFrame:
        items = ITEMS.to_frame().drop("image")
        if "businesses" in self.files:
            items = self._read(intake, "businesses", *_BUSINESS).select(
                "city",
                item_id="business_id",
                title="name",
                description=pl.concat_str("city", "state", separator=", ", ignore_nulls=True),
                categories=_listed("categories"),
            )
        if "photos" in self.files:
            photos = self._read(intake, "photos", "business_id", "photo_id")
            names = pl.format("{}.jpg", "photo_id").drop_nulls().unique().sort()
            pooled = photos.group_by(item_id="business_id").agg(image=names)
            items = items.join(pooled, "item_id", "full", coalesce=True)
            items = items.sort("item_id", maintain_order=True)
        return json_dumps.sold_only(items, sold)

    def friends(self, intake: Intake, users: pl.Series) -> pl.DataFrame | None:
        """Only among those who have interactions, who are few of the many millions listed."""
        if "users" not in self.files:
            return None
        screen, known, parts = intake.screen(self.files["users"]), users.unique().sort(), []
        places = pl.all().cast(pl.Enum(known), strict=False).to_physical()
        for batch in json_dumps.records(screen, "user_id", "friends"):
            screen.require_filled(batch, "user_id")
            pairs = batch.select("user_id", friend_id=_listed("friends")).explode("friend_id")
            parts.append(pairs.select(places).drop_nulls())
        return pl.DataFrame({c.name: known.gather(c) for c in pl.concat(parts)})

    def _read(self, intake: Intake, role: str, *keys: str) -> pl.DataFrame:
        screen = intake.screen(self.files[role])
        rows = pl.concat(json_dumps.records(screen, *keys))
        screen.require_filled(rows, keys[0])
        return screen.passed(rows)


def role(path: Path) -> str | None:
    keys = json_dumps.keys_in(path) if path.is_file() else set()
    return next((name for name, needed in _ROLES.items() if keys >= needed), None)


def _listed(key: str) -> pl.Expr:
    """Old releases have a list, whose names may hold commas, and new ones one string."""
    text = pl.col(key)
    is_list = text.str.starts_with("[")
    decoded = pl.when(is_list).then(text).str.json_decode(pl.List(pl.String))
    return tidy_names(pl.when(is_list).then(decoded).otherwise(text.str.split(",")))
