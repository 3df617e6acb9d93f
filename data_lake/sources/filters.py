"""Which part of a source is wanted."""

from datetime import date, datetime

import polars as pl
from pydantic import BaseModel, ConfigDict

from winnowrec.data_lake.errors import InputError, unknown

from .intake import Intake

_SUGGESTIONS = 20


class Filters(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    cities: list[str] = []
    categories: list[str] = []
    """An item needs one of each list that is given, in any letter case."""
    since: date | None = None
    until: date | None = None
    """The first and the last day kept."""

    @property
    def chooses_items(self) -> bool:
        return bool(self.cities or self.categories)

    def chosen(self, items: pl.DataFrame) -> pl.DataFrame:
        if self.cities and "city" not in items.columns:
            raise InputError("--city needs Yelp's business file.")
        if self.categories and "categories" not in items.columns:
            raise InputError("--category needs an items file with categories.")
        has_city = _has_any(items, "city", "city", self.cities)
        return items.filter(has_city, _has_any(items, "category", "categories", self.categories))

    def kept(self, rows: pl.DataFrame, items: pl.DataFrame | None, intake: Intake) -> pl.DataFrame:
        """`items` are the `chosen` ones, if the filters choose any."""
        if items is not None:
            inside = pl.col("item_id").is_in(items["item_id"].implode())
            rows = intake.kept(rows, inside, "rows outside the chosen cities or categories")
        if self.since or self.until:
            start = datetime.combine(self.since or date.min, datetime.min.time())
            end = datetime.combine(self.until or date.max, datetime.max.time())
            within = pl.col("timestamp").is_between(start, end)
            rows = intake.kept(rows, within, "rows outside the chosen dates")
        return rows


def _has_any(items: pl.DataFrame, kind: str, column: str, names: list[str]) -> pl.Expr:
    if not names:
        return pl.lit(True)
    values = pl.concat_list(column).list.eval(pl.element().str.to_lowercase())
    counts = items.select(values.explode().drop_nulls()).to_series().value_counts(sort=True)
    known, lowered = counts.to_series(), [name.strip().lower() for name in names]
    for name in (name for name in lowered if name not in known):
        raise unknown(kind, name, known.head(_SUGGESTIONS))
    return values.list.eval(pl.element().is_in(lowered)).list.any()
