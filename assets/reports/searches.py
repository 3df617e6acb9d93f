"""The report's section on search methods."""

from functools import partial

import polars as pl

from .parts import Plot, Section, Table
from .plots import panels
from .results import OF_SEARCHES, Results, figures_of, means_of

_NOTES = [
    "Simulated users answer from their test rows, in the whole catalogue and among only the items "
    "that they rated. liked_found is a user's total after the last round, and rmse is from before "
    "the first; the other figures are the mean over the rounds' lists.",
    "Each test is a paired t-test of liked_found over users, Holm-corrected for all of them.",
]


def searches_section(results: Results, rows: pl.DataFrame) -> Section:
    metric, number = pl.col("metric"), pl.col("round")
    summed_up = rows.filter(
        (metric != "liked_found") | (number == number.max().over("model")),
        (metric != "rmse") | (number == 0),
    )
    figures = figures_of(summed_up.with_columns(k=pl.lit(None, pl.Int32)), "pool", "model")
    figures = figures.sort("pool", "liked_found", descending=[False, True])
    tables = [Table("searches", figures.rename({"model": "method"}))]
    if len(tests := results.table("search_tests")):
        tables.append(Table("search tests", tests.drop("dataset").sort("pool", "method", "rival")))
    plots = []
    shown = rows.filter(metric.is_in(OF_SEARCHES))
    by_round = means_of(shown, "pool", "metric", "model", "round")
    by_round = by_round.sort("pool", metric.cast(pl.Enum(OF_SEARCHES)), "model", "round")
    for (pool,), part in by_round.partition_by("pool", as_dict=True).items():
        lines = part.select(panel="metric", line="model", x="round", y="value")
        draw = partial(panels, lines, "round", f"test, pool {pool}", same_scale=False)
        plots.append(Plot(f"searches in pool {pool}", draw))
    return Section("Searches", _NOTES, tables, plots)
