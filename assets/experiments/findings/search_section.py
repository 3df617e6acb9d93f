"""The report's section on search methods."""

from functools import partial

import polars as pl

from .parts import Plot, Section, Table
from .plots import panels
from .results import OF_SEARCHES, SAME_SEEDS, Results, means_of, metrics_of, on_same_seeds

_NOTES = [
    "Simulated users answer from their test rows, in the whole catalogue and among only the items "
    "that they rated. liked_found is a user's total after the last round, and rmse is from before "
    "the first; the other metrics are the mean over the rounds' lists.",
    "Each test is a paired t-test of liked_found over users, Holm-corrected for all of them.",
    SAME_SEEDS,
]


def searches_section(results: Results, rows: pl.DataFrame) -> Section:
    metric, number = pl.col("metric"), pl.col("round")
    rows = on_same_seeds(rows, ["pool"], ["model"])
    summed_up = rows.filter(
        (metric != "liked_found") | (number == number.max().over("model")),
        (metric != "rmse") | (number == 0),
    )
    table = metrics_of(summed_up.with_columns(k=pl.lit(None, pl.Int32)), "pool", "model")
    table = table.sort("pool", "seed_list", "liked_found", descending=[False, False, True])
    tables = [Table("searches", table.rename({"model": "method"}))]
    if len(tests := results.study("search_tests")):
        tables.append(Table("search tests", tests.drop("dataset").sort("pool", "method", "rival")))
    plots = []
    shown = rows.filter(metric.is_in(OF_SEARCHES))
    by_round = means_of(shown, "pool", "seed_list", "metric", "model", "round")
    by_round = by_round.sort("pool", metric.cast(pl.Enum(OF_SEARCHES)), "model", "round")
    for (pool, seeds), part in by_round.partition_by("pool", "seed_list", as_dict=True).items():
        lines = part.select(panel="metric", line="model", x="round", y="value")
        where = f"pool {pool}, seeds {seeds}"
        draw = partial(panels, lines, "round", f"test, {where}", same_scale=False)
        plots.append(Plot(f"searches in {where}", draw))
    return Section("Searches", _NOTES, tables, plots)
