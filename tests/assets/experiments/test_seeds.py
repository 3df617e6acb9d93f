"""Tables, plots and ready queries compare on the same seeds. The studies here are made up."""

import pytest

from tests.shops import rows_of
from winnowrec.assets.experiments.findings.sections import sections
from winnowrec.data_lake.records import studies
from winnowrec.data_lake.storage.current import Current, Entry
from winnowrec.data_lake.storage.store import Lake

RECALL = {"model": "lightgcn", "metric": "recall", "k": 20}


@pytest.fixture
def section(tmp_path):
    """Stores a current study. Each trial is its labels, then its result under each seed."""

    def stored(experiment, shared, columns, *trials):
        rows = [
            shared
            | dict(zip(columns, labels, strict=True))
            | {"seed": seed, "value": value, "valid_value": value, "run_id": ""}
            for *labels, by_seed in trials
            for seed, value in by_seed.items()
        ]
        lake, clean = Lake.of(tmp_path), {row["model"]: ["key"] for row in rows}
        lake.cached("stage", "key", lambda folder: {})
        Current(lake, "shop").offer("stage", Entry("stage", "key", {}, {}, {}), {})
        studies.record(
            lake, studies.Study(experiment, "shop", "", {}, {}, clean, rows, [], [], {}), (), []
        )
        [found] = sections(lake, "shop")
        return found

    return stored


def plotted(plot):
    return plot.draw.args[0].select("panel", "line", "x", "y").rows()


def test_a_seed_at_one_ratio_changes_no_other_comparison(section, tmp_path):
    found = section(
        "robustness", RECALL, ["noise", "ratio"],
        ("none", 0.0, {0: 0.25, 1: 0.75}),
        ("add", 0.1, {0: 0.375}),
        ("add", 0.2, {0: 0.125, 1: 0.625}),
        ("remove", 0.1, {0: 0.125}),
    )  # fmt: skip
    assert found.tables[0].rows.select("noise", "seed_list", "0%", "10%", "20%").rows() == [
        ("add", "0", 0.25, 0.375, 0.125),
        ("add", "0 1", 0.5, None, 0.375),
        ("remove", "0", 0.25, 0.125, None),
    ]
    starts = {panel: y for panel, _, x, y in plotted(found.plots[0]) if x == 0}
    assert starts == {"add, seeds 0": 0.25, "add, seeds 0 1": 0.5, "remove, seeds 0": 0.25}
    losses = "SELECT seed_list, clean_recall_at_20, share_lost FROM loss_under_noise"
    assert rows_of(tmp_path, losses) == [("0", 0.25, -0.5), ("0 1", 0.5, 0.25), ("0", 0.25, 0.5)]


def test_models_under_one_noise_share_their_seeds(section):
    found = section(
        "robustness", RECALL, ["model", "noise", "ratio"],
        ("bpr", "none", 0.0, {0: 0.25, 1: 0.75}),
        ("bpr", "add", 0.1, {0: 0.25, 1: 0.5}),
        ("lightgcn", "none", 0.0, {1: 0.5, 2: 1.0}),
        ("lightgcn", "add", 0.1, {1: 0.25, 2: 1.0}),
    )  # fmt: skip
    table = found.tables[0].rows.select("seed_list", "model", "0%", "10%")
    assert table.rows() == [
        ("0 1", "bpr", 0.5, 0.375),
        ("1", "bpr", 0.75, 0.5),
        ("1", "lightgcn", 0.5, 0.25),
        ("1 2", "lightgcn", 0.75, 0.625),
    ]


def test_a_variant_that_lost_a_seed_is_compared_without_it(section, tmp_path):
    trials = ("whole", {0: 0.25, 1: 0.75}), ("w/o text", {0: 0.125})
    table = section("ablation", RECALL, ["variant"], *trials).tables[0].rows
    assert table.select("variant", "seed_list", "recall@20").rows() == [
        ("whole", "0", 0.25), ("w/o text", "0", 0.125), ("whole", "0 1", 0.5)
    ]  # fmt: skip
    assert rows_of(tmp_path, "SELECT share_lost, seed_list FROM worth_of_parts") == [(0.5, "0")]


def test_a_lucky_seed_does_not_make_a_setting_the_best(section, tmp_path):
    found = section(
        "sensitivity", RECALL | {"parameter": "layers"}, ["setting", "is_own"],
        ("2", True, {0: 0.25, 1: 0.75}),
        ("1", False, {0: 0.125, 1: 0.75}),
        ("3", False, {0: 0.375}),
    )  # fmt: skip
    assert found.tables[0].rows.select("seed_list", "setting", "test").rows() == [
        ("0", "1", 0.125), ("0", "2", 0.25), ("0", "3", 0.375),
        ("0 1", "1", 0.4375), ("0 1", "2", 0.5),
    ]  # fmt: skip
    assert {row[0] for row in plotted(found.plots[0])} == {"layers, seeds 0", "layers, seeds 0 1"}
    best = "SELECT setting, spread, seed_list FROM best_settings"
    assert rows_of(tmp_path, best) == [("3", 0.25, "0")]


def test_a_lucky_seed_does_not_make_a_search_method_the_best(section, tmp_path):
    found = section(
        "searches", {"pool": "catalogue", "round": 1, "metric": "liked_found"}, ["model", "method"],
        ("random", "random", {0: 1.0, 1: 5.0}),
        ("ddm_aeda", "ddm_aeda", {0: 2.0}),
    )  # fmt: skip
    assert found.tables[0].rows.select("method", "seed_list", "liked_found").rows() == [
        ("ddm_aeda", "0", 2.0), ("random", "0", 1.0), ("random", "0 1", 3.0)
    ]  # fmt: skip
    assert [[y for *_, y in plotted(plot)] for plot in found.plots] == [[2.0, 1.0], [3.0]]
    best = "SELECT method, test_liked_found, seed_list FROM best_search"
    assert rows_of(tmp_path, best) == [("ddm_aeda", 2.0, "0"), ("random", 1.0, "0")]
