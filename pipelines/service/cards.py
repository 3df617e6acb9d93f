"""What a person is shown of an item."""

from collections.abc import Iterable
from io import BytesIO

import polars as pl
from fastapi import Response
from pydantic import BaseModel, Field

from winnowrec.assets.serving.shown_images import ShownImages
from winnowrec.data_lake.errors import NotFoundError
from winnowrec.models.features.decoding import upright

_IMAGE_SIDE = 384
_LONGEST_DESCRIPTION = 600


class Card(BaseModel):
    item_id: str
    title: str | None = None
    has_picture: bool
    brand: str | None = None
    categories: list[str] = []
    description: str | None = Field(default=None, description="Its beginning, if it is long.")
    price: float | None = None
    available: bool | None = Field(default=None, exclude=True)


def cards(described: pl.DataFrame, images: ShownImages, item_ids: Iterable[str]) -> dict[str, Card]:
    """By id. An item that `described` lacks has only its id."""
    ids = pl.Series(list(item_ids), dtype=pl.String).unique()
    rows = described.filter(pl.col("item_id").is_in(ids.implode()))
    known = {row["item_id"]: row for row in rows.iter_rows(named=True)}
    made = {}
    for item_id in ids:
        cells = {name: cell for name, cell in known.get(item_id, {}).items() if cell is not None}
        card = Card(**cells | {"item_id": item_id, "has_picture": bool(images.get(item_id))})
        if card.description and len(card.description) > _LONGEST_DESCRIPTION:
            card.description = f"{card.description[:_LONGEST_DESCRIPTION].rstrip()}…"
        made[item_id] = card
    return made


def thumbnail(images: ShownImages, item_id: str) -> Response:
    path = images.get(item_id)
    if not path or not (image := upright(path, _IMAGE_SIDE)):
        raise NotFoundError("That item has no image that can be read.")
    image.thumbnail((_IMAGE_SIDE, _IMAGE_SIDE))
    image.save(jpeg := BytesIO(), "JPEG", quality=85)
    return Response(jpeg.getvalue(), 200, {"Cache-Control": "private, max-age=3600"}, "image/jpeg")
