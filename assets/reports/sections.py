"""Each section of a dataset's report, from the catalog's tables."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

import polars as pl

from winnowrec.data_lake.store import Lake
from winnowrec.models.search.methods import method

from .parts import Plot, Section, Table
from .plots import panels
from .published import Published
from .results import FIGURE, Results, figures_of, headline_of, means_of
from .searches import searches_section

_LISTED_ITEMS = 10


def _trained(results: Results) -> Section | None:
    rows = results.table("metrics").filter(split="test")
    if rows.is_empty():
        return None
    figures = figures_of(rows, "model")
    figures = figures.sort(headline_of(rows), descending=True)
    notes = ["Test figures with the dataset's own settings, as the mean over seeds."]
    curves = results.query(
        "SELECT if(valid_score < 0, 'minus RMSE', 'ranking') AS panel, model AS line, epoch AS x,"
        "  valid_score AS y FROM epochs JOIN ("
        "  SELECT run_id, model FROM runs WHERE dataset = $dataset AND purpose = 'clean'"
        "  QUALIFY seed = min(seed) OVER (PARTITION BY model)"
        ") USING (run_id) ORDER BY panel DESC, line, x"
    )
    draw = partial(panels, curves, "epoch", "validation score", same_scale=False)
    plots = [Plot("learning curves", draw)] if len(curves) else []
    if paper := results.paper:
        theirs = paper.figures.filter(variant="whole").drop("variant")
        figures = _beside(figures, theirs, paper, "model")
        notes += paper.notes
    return Section("Models", notes, [Table("models", figures)], plots)


def _leaderboard(results: Results, rows: pl.DataFrame) -> Section:
    headline = headline_of(rows)
    best = rows.filter(headline == FIGURE).sort("mean", descending=True)
    columns = ["deviation", "rival", "lead", "p_value", "seeds", "train_seconds", "settings_tried"]
    others = figures_of(rows.with_columns(value="mean", seed=0), "model", more=("hit_rate", "map"))
    others = others.drop("seeds", headline)
    table = best.select("model", pl.col("mean").alias(headline), *columns, "settings")
    notes = [
        "Each model has the settings that did best on validation, out of settings_tried. "
        f"The deviation of {headline} is over seeds. The rival is the best other model; p_value "
        "is of a paired t-test over users, Holm-corrected for all such tests on this dataset."
    ]
    if (paper := results.paper) and headline in paper.figures.columns:
        theirs = paper.figures.filter(variant="whole").select("model", published=headline)
        table = table.join(theirs, on="model", how="left", maintain_order="left")
        table = table.select("model", headline, "published", *columns, "settings")
        notes += paper.notes
    others = table.select("model").join(others, on="model", maintain_order="left")
    return Section(
        "Leaderboard", notes, [Table("leaderboard", table), Table("leaderboard figures", others)]
    )


def _robustness(results: Results, rows: pl.DataFrame) -> Section:
    headline = headline_of(rows)
    means = means_of(rows.filter(headline == FIGURE), "noise", "model", "ratio")
    noisy, clean = means.filter(pl.col("noise") != "none"), means.filter(noise="none")
    kinds = noisy.select("noise") if len(noisy) else clean.select("noise")
    starts = kinds.unique(maintain_order=True).join(clean.drop("noise"), how="cross")
    order = pl.col("noise").cast(pl.Enum(kinds["noise"].unique(maintain_order=True)))
    points = pl.concat([starts, noisy]).sort(order, "model", "ratio")
    points = points.with_columns(percent=(100 * pl.col("ratio")).round(6))
    label = pl.format("{}%", pl.col("percent").cast(pl.String).str.strip_suffix(".0"))
    table = points.sort("ratio", maintain_order=True).with_columns(label=label)
    lines = points.select(panel="noise", line="model", x="percent", y="value")
    notes = [
        f"Test {headline} as a share of one modality's vectors is swapped, or of the training "
        "rows added or removed. Validation, test and the items masked are the clean run's."
    ]
    return Section(
        "Robustness",
        notes,
        [Table("robustness", table.pivot("label", index=["noise", "model"], values="value"))],
        [Plot("robustness", partial(panels, lines, "noise, %", f"test {headline}"))],
    )


def _ablation(results: Results, rows: pl.DataFrame) -> Section:
    figures = figures_of(rows, "model", "variant")
    notes = ["Test figures without each part of a model, and without each modality."]
    if paper := results.paper:
        theirs = paper.figures.join(figures, on=["model", "variant"], how="semi")
        figures = _beside(figures, theirs, paper, "model", "variant")
        notes += paper.notes if len(theirs) else []
    return Section("Ablation", notes, [Table("ablation", figures)])


def _sensitivity(results: Results, rows: pl.DataFrame) -> Section:
    headline, keys = headline_of(rows), ["model", "parameter", "setting", "is_own"]
    number = pl.col("setting").str.split(",").list.eval(pl.element().cast(pl.Float64, strict=False))
    first_seen = pl.col("index").min().over("model", "parameter")
    points = means_of(rows.filter(headline == FIGURE), *keys).with_row_index()
    points = points.sort(first_seen, number, "setting").select(
        *keys, validation="valid_value", test="value"
    )
    plots = []
    for (model,), part in points.partition_by("model", as_dict=True).items():
        lines = part.unpivot(["validation", "test"], index=keys).select(
            panel="parameter", line="variable", x="setting", y="value", ringed="is_own"
        )
        draw = partial(panels, lines, f"settings of {model}", headline, same_scale=False)
        plots.append(Plot(f"sensitivity of {model}", draw))
    notes = [f"{headline} as one setting moves. A ring, and is_own, mark the clean run's setting."]
    return Section("Sensitivity", notes, [Table("sensitivity", points)], plots)


def _tuning(results: Results, rows: pl.DataFrame) -> Section:
    columns = ["model", "number", "state", "valid_score", "seconds", "settings"]
    ranked = rows.sort("model", "is_best", "valid_score", descending=True, nulls_last=True)
    so_far = pl.when(pl.col("state") == "finished").then("valid_score").cum_max().forward_fill()
    lines = rows.sort("model", "number").select(
        panel=pl.lit(""), line="model", x="number", y=so_far.over("model")
    )
    return Section(
        "Tuning",
        ["Trials, best first. Trial 0 is the clean run. Test figures play no part."],
        [Table("tuning", ranked.select(columns))],
        [Plot("tuning", partial(panels, lines, "trial", "best validation score so far"))],
    )


def _most_listed(results: Results) -> Section | None:
    rows = results.query(
        "WITH best AS (SELECT run_id, model FROM runs WHERE dataset = $dataset"
        "  AND purpose = 'clean' ORDER BY best_valid_score DESC, run_id LIMIT 1) "
        "SELECT model, item_id, title, count(*) AS lists FROM rankings JOIN best USING (run_id) "
        "JOIN (FROM items WHERE dataset = $dataset) USING (item_id) "
        f"GROUP BY ALL ORDER BY lists DESC, item_id LIMIT {_LISTED_ITEMS}"
    )
    note = "The items in the most test users' lists, from the best run on validation."
    return Section("Most listed items", [note], [Table("most listed", rows)]) if len(rows) else None


def _experiment(
    name: str, build: Callable[[Results, pl.DataFrame], Section], results: Results
) -> Section | None:
    rows = results.table(name).rename({"method": "model"}, strict=False)
    failed = results.table("failed_trials").filter(experiment=name).select("trial", "error")
    if rows.is_empty() and failed.is_empty():
        return None
    section = Section(name.capitalize(), [])
    # Models and search methods have different figures, so each kind gets its own tables.
    is_method = pl.col("model").is_in(list(filter(method, rows["model"].unique())))
    for (of_methods,), part in (
        rows.with_columns(kind=is_method)
        .sort("kind", maintain_order=True)
        .group_by("kind", maintain_order=True)
    ):
        built = build(results, part.drop("kind"))
        section += built.renamed("{} in searches") if of_methods and section.tables else built
    notes, tables = [*section.notes], [*section.tables]
    if stale := sorted(set(rows.filter(~pl.col("is_current"))["model"])):
        notes.append(
            f"Not current: {', '.join(stale)} ran on other data, settings or code than the "
            "dataset's own as they are now."
        )
    if len(failed):
        notes.append(f"Incomplete: {len(failed):,} of the trials failed.")
        tables.append(Table(f"{name} failures", failed))
    return replace(section, notes=notes, tables=tables)


_EXPERIMENTS = {
    "leaderboard": _leaderboard,
    "robustness": _robustness,
    "ablation": _ablation,
    "sensitivity": _sensitivity,
    "tuning": _tuning,
    "searches": searches_section,
}
_SECTIONS: dict[str, Callable[[Results], Section | None]] = {
    "models": _trained,
    **{name: partial(_experiment, name, build) for name, build in _EXPERIMENTS.items()},
    "items": _most_listed,
}


def sections(lake: Lake, dataset: str, names: Iterable[str] = _SECTIONS) -> list[Section]:
    """Those that have something to show."""
    results = Results(lake, dataset)
    return [section for name in names if (section := _SECTIONS[name](results))]


def _beside(ours: pl.DataFrame, theirs: pl.DataFrame, paper: Published, *keys: str) -> pl.DataFrame:
    """Each published row under ours of the same name, and those that we lack at the end."""
    if theirs.is_empty():
        return ours
    both = [
        ours.with_columns(source=pl.lit("here")),
        theirs.sort("recall@20", descending=True).with_columns(source=pl.lit(paper.source)),
    ]
    rows = pl.concat(both, how="diagonal").with_row_index()
    rows = rows.sort(pl.col("index").min().over(keys), "index").drop("index")
    return rows.select(*keys, "source", pl.exclude(*keys, "source"))
