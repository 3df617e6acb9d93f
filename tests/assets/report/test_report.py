"""The report and the ready queries, over a lake in which every experiment has run."""

import csv
import json
import logging
import re
import shutil
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import polars as pl
import pytest

from tests.shops import QUICK, USERS, add_shop, interactions, items, rows_of
from tests.sweeps import swept
from winnowrec.assets.experiments.findings.published import published
from winnowrec.assets.experiments.findings.sections import sections
from winnowrec.assets.report.terms import terms_of
from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.sql import catalog
from winnowrec.data_lake.storage.store import Lake
from winnowrec.pipelines import api
from winnowrec.pipelines.comparing import compare

TITLE = r"=1+1 <script>x</script> \input{x} 5% & a_b"
RECALL = "metric = 'recall' AND k = 20"
OLD_DUCKDB = Path(__file__).parents[3] / ".old-duckdb/bin/python"
READ_ALL = """
import duckdb, json, sys
database = duckdb.connect(sys.argv[1], read_only=True)
names = [name for (name,) in database.sql("SHOW TABLES").fetchall()]
tables = {name: database.sql(f"FROM {name}").fetchall() for name in names}
print(json.dumps([duckdb.__version__, tables], default=str))
"""


@pytest.fixture(scope="module")
def studied(_finished_shop, tmp_path_factory):
    folder = shutil.copytree(
        _finished_shop, tmp_path_factory.mktemp("studied") / "a", symlinks=True
    )
    items().with_columns(title=pl.lit(TITLE)).write_csv(folder / "items.csv")
    swept(folder, "robustness", models=["lightgcn"], ratios=[0.2])
    swept(folder, "ablation", models=["winnow"])
    swept(folder, "sensitivity", models=["lightgcn"], grid={"layers": [0], "learning_rate": [1e30]})
    swept(folder, "tuning", models=["lightgcn"], trials=2)
    swept(folder, "leaderboard", seeds=[0])
    swept(folder, "searches", models=["random", "winnow_greedy"], seeds=[0])
    search = api.search("shop", user="001", folder=folder)
    for _ in range(2):
        first, second, *_ = search.shown["item_id"]
        search.answer(liked=[first], disliked=[second])
    return folder


@pytest.fixture(scope="module")
def page(studied):
    return api.report(folder=studied)


@pytest.mark.slow
def test_the_page_is_whole_in_itself_and_item_text_stays_text(page):
    html, tables = page.read_text(), page.parent / "shop"
    titles = re.findall("<h3>(.+)</h3>", html)
    assert [title for title in titles if not title.endswith(", leaderboard")] == [
        "Lists against later orders", "Serving", "Exposure", "Models", "Comparisons",
        "Users and items", "Beyond accuracy", "Leaderboard", "Robustness", "Ablation",
        "Sensitivity", "Tuning", "Searches", "Most listed items"
    ]  # fmt: skip
    urls = re.findall(r'(?:src|srcset|href)="(.{5})', html)
    assert sorted(urls) == ["#shop"] * len(titles) + ["data:"] * 2 * html.count("<b>Plot: ")
    assert f"{USERS} users were scored" in html
    assert "The rows have no real times" in html
    assert "Incomplete: 1 of the trials failed" in html
    assert ("<script" in html, "&lt;script&gt;" in html) == (False, True)
    with (tables / "most_listed.csv").open() as file:
        assert {row["title"] for row in csv.DictReader(file)} == {f"'{TITLE}"}
    assert r"\textbackslash{}input\{x\} 5\% \& a\_b" in (tables / "most_listed.tex").read_text()


def test_the_reports_results_are_the_tables(studied, page):
    table = pl.read_csv(page.parent / "shop" / "robustness.csv")
    stored = dict(rows_of(studied, f"SELECT noise, value FROM robustness WHERE {RECALL}"))
    assert table.select("noise", "0%", "20%").rows() == [
        (noise, stored["none"], stored[noise]) for noise in ("add", "remove")
    ]


def test_groups_add_up_to_the_whole_and_a_leaderboards_pairs_to_its_leads(studied, page):
    groups = f"model_groups WHERE source = 'clean' AND grouped_by = 'user_activity' AND {RECALL}"
    whole = rows_of(studied, f"SELECT model, value FROM metrics WHERE split = 'test' AND {RECALL}")
    parts = rows_of(studied, f"SELECT model, sum(mean * users) / {USERS} FROM {groups} GROUP BY 1")
    assert dict(parts) == pytest.approx(dict(whole))
    places = pl.read_csv(page.parent / "shop" / "places_by_popularity.csv").drop("model", "metric")
    assert places.sum_horizontal().to_list() == pytest.approx([1] * len(whole))
    pairs = "leaderboard JOIN comparisons c USING (model, rival, metric, k)"
    leads = f"SELECT leaderboard.lead - c.lead FROM {pairs} WHERE source = 'leaderboard'"
    assert [lead for (lead,) in rows_of(studied, leads)] == pytest.approx([0] * 4 * len(whole))


def test_compare_takes_any_two_models_and_names_the_choices_after_a_mistake(studied):
    asked = {"model": "popularity", "metric": "NDCG@10", "folder": studied}
    every, one = compare("shop", **asked), compare("shop", rival="winnow", **asked)
    query = "SELECT model, value FROM metrics WHERE split = 'test' AND metric = 'ndcg' AND k = 10"
    ndcg = dict(rows_of(studied, query))
    own = ndcg.pop("popularity")
    leads = {model: own - value for model, value in ndcg.items()}
    assert dict(every.select("rival", "lead").rows()) == pytest.approx(leads)
    assert one.equals(every.filter(rival="winnow"))
    for mistake, said in (
        ({"rival": "nobody"}, "choose from: .*winnow"),
        ({"rival": "popularity"}, "two different models"),
        ({"metric": "recall@7"}, "Choose from: ndcg@10"),
        ({"source": "board"}, "Choose from: clean, leaderboard"),
    ):
        with pytest.raises(InputError, match=said):
            compare("shop", **asked | mistake)


def test_each_table_of_results_and_each_plot_names_its_metric(studied):
    metric = re.compile(r"(recall|ndcg|share_of_lists)@20|minus RMSE|liked_found")
    *of_results, _ = sections(Lake.of(studied), "shop")
    for section in of_results:
        for table in section.tables:
            named = [*table.rows.columns, *table.rows.get_column("metric", default=[])]
            assert metric.search(" ".join(named)) or table.name.endswith("failures")
        for plot in section.plots:
            points, *labels = plot.draw.args
            assert metric.search(" ".join([*labels, *points.get_column("panel", default=[])]))
            assert plot.caption or section.title == "Searches"


def test_each_column_of_results_is_plain_or_explained(studied):
    plain = {
        "model",
        "metric",
        "seed",
        "number",
        "seconds",
        "parameter",
        "setting",
        "trial",
        "error",
    }
    for section in sections(Lake.of(studied), "shop")[:-2]:
        columns = {name.partition("@")[0] for t in section.tables for name in t.rows.columns}
        said = " ".join(table.caption for table in section.tables)
        unexplained = columns - plain - terms_of(section).keys()
        assert [name for name in unexplained if f"{name}:" not in said and "%" not in name] == []


@pytest.mark.parametrize(
    ("model", "left_out", "metric"),
    [("lightgcn", "", "recall@20"), ("lightgcn", "i00", "ndcg@20"), ("winnow", "", "ndcg@100")],
)
def test_a_learning_curve_names_the_metric_that_chose_the_epoch(
    tmp_path, caplog, model, left_out, metric
):
    rows = interactions().filter(pl.col("item_id") != left_out)
    settings = QUICK | {"allow_repeats": model == "winnow", "picking_weight": 0}
    folder = add_shop(tmp_path, rows, settings=settings)
    with caplog.at_level(logging.INFO, "winnowrec"):
        api.run("shop", models=[model, "mlp_preference"], folder=folder)
    [curves] = sections(Lake.of(folder), "shop")[0].plots
    named = set(curves.draw.args[0].select("model", "panel").rows())
    assert named == {(model, metric), ("mlp_preference", "minus RMSE")}
    assert named == set(
        re.findall(r"(\w+).*: epoch 1, .* validation (.+) \S+ \(", "\n".join(caplog.messages))
    )


def test_published_results_are_marked_where_the_split_or_the_features_differ():
    baby = {"users": 19_445, "items": 7_050, "interactions": 160_792, "split_method": "given"}
    baby |= {"train_rows": 118_551, "valid_rows": 20_559, "test_rows": 21_682}
    theirs = pl.DataFrame(
        {"modality": ["image", "text"], "width": [4096, 384], "came_with_data": True}
    )
    assert published(baby, theirs).source == "published"
    assert published(baby | {"split_method": "time"}, theirs).source == "published †"
    assert published(baby, theirs.with_columns(width=128)).source == "published ‡"
    assert published(baby | {"users": 9}, theirs) is None


def test_each_ready_query_runs_from_its_file_as_it_does_by_name(studied):
    queries = [
        f
        for f in (files("winnowrec.data_lake.sql") / "queries").iterdir()
        if f.name != "tables.sql"
    ]
    found = {query.stem: rows_of(studied, query.read_text()) for query in queries}
    for name, rows in found.items():
        assert rows == [pytest.approx(row) for row in rows_of(studied, f"FROM {name}")]
    # Its rows have no times.
    assert (len(found), [name for name in found if not found[name]]) == (11, ["outcomes"])


@pytest.mark.skipif(not OLD_DUCKDB.exists(), reason="needs the DuckDB 1.0 that .ci/run installs")
def test_the_oldest_client_reads_the_same_rows_from_every_table_and_view(studied):
    def read(python):
        command = [python, "-c", READ_ALL, catalog.publish(Lake.of(studied))]
        printed = subprocess.check_output(command)
        version, tables = json.loads(printed, parse_float=lambda text: round(float(text), 9))
        return version, {name: sorted(rows, key=str) for name, rows in tables.items()}

    (version, old), (_, new) = read(OLD_DUCKDB), read(sys.executable)
    assert (version, old.keys()) == ("1.0.0", new.keys())
    assert [name for name in new if old[name] != new[name]] == []
    liked = rows_of(studied, "SELECT round, rank, liked FROM answers WHERE rank < 4 ORDER BY ALL")
    assert liked == [(n, *answer) for n in (1, 2) for answer in enumerate([True, False, None], 1)]


def test_the_ready_queries_answer_their_questions(studied):
    def by(key, table, value="value"):
        return dict(rows_of(studied, f"SELECT {key}, {value} FROM {table} AND {RECALL}"))

    valid = by("model", "metrics WHERE split = 'valid'")
    assert rows_of(studied, "SELECT valid_score FROM best_model") == [(max(valid.values()),)]
    for query, key, table, clean in (
        ("loss_under_noise", "noise", "robustness", "none"),
        ("worth_of_parts", "variant", "ablation", "whole"),
    ):
        recall = by(key, f"{table} WHERE true")
        lost = {name: 1 - value / recall[clean] for name, value in recall.items() if name != clean}
        assert dict(rows_of(studied, f"SELECT {key}, share_lost FROM {query}")) == pytest.approx(
            lost
        )
    layers = by("setting", "sensitivity WHERE parameter = 'layers'", "valid_value")
    best = "SELECT setting FROM best_settings WHERE parameter = 'layers'"
    assert rows_of(studied, best) == [(max(layers, key=layers.get),)]
    costs = rows_of(studied, "SELECT seconds, recall_at_20, is_beaten FROM cost_against_accuracy")
    for seconds, recall, is_beaten in costs:
        assert is_beaten == any(other[0] < seconds and other[1] > recall for other in costs)
