"""One dataset's rows of the catalog's tables, and the shapes that sections put them in."""

from dataclasses import dataclass
from functools import cached_property

import polars as pl

from winnowrec.data_lake import catalog
from winnowrec.data_lake.store import Lake

from .published import Published, published

FIGURE = pl.concat_str("metric", "k", separator="@", ignore_nulls=True).alias("figure")
_OF_MODELS = ("recall", "ndcg", "rmse")
OF_SEARCHES = ("liked_found", "rmse", "hit_rate", "map", "ndcg", "diversity")


@dataclass(frozen=True)
class Results:
    lake: Lake
    dataset: str

    def query(self, sql: str) -> pl.DataFrame:
        return catalog.query(self.lake, sql, {"dataset": self.dataset})

    def table(self, name: str) -> pl.DataFrame:
        return self.query(f"FROM {name} WHERE dataset = $dataset")

    @cached_property
    def paper(self) -> Published | None:
        found = self.table("datasets").to_dicts()
        return published(found[0], self.table("modalities")) if found else None


def headline_of(rows: pl.DataFrame) -> str:
    """The figure that choices are made on."""
    if "liked_found" in rows["metric"]:
        return "liked_found"
    cutoffs = rows.filter(metric="recall")["k"].to_list()
    return f"recall@{20 if 20 in cutoffs else max(cutoffs)}"


def means_of(rows: pl.DataFrame, *keys: str) -> pl.DataFrame:
    return rows.group_by(keys, maintain_order=True).agg(pl.col("value", "valid_value").mean())


def figures_of(rows: pl.DataFrame, *keys: str, more: tuple[str, ...] = ()) -> pl.DataFrame:
    """A column for each metric and k, with the mean over seeds."""
    metrics = OF_SEARCHES if "liked_found" in rows["metric"] else _OF_MODELS + more
    shown = rows.filter(pl.col("metric").is_in(metrics))
    shown = shown.with_columns(FIGURE, seeds=pl.col("seed").n_unique().over(keys))
    order = shown.sort(pl.col("metric").cast(pl.Enum(metrics)), "k")["figure"]
    index = [*keys, "seeds"]
    wide = shown.pivot("figure", index=index, values="value", aggregate_function="mean")
    return wide.select(*index, *order.unique(maintain_order=True))
