from itertools import product

import pytest

from tests.shops import QUICK, rows_of, set_own_settings
from tests.sweeps import new_sweep, swept
from winnowrec.pipelines import api

SHORT = QUICK | {"rounds": 2, "shown": 3}
FOUND = "metric = 'liked_found'"


@pytest.fixture
def shop(shop):
    set_own_settings(shop, SHORT)
    return shop


def test_every_round_is_recorded_and_the_static_list_is_the_models_own(shop):
    finished = swept(shop, "searches", models=["random", "ddm_aeda", "ease"], seeds=[0, 1])
    assert (finished.trials, finished.studies[0].failures) == (6, [])
    rounds = rows_of(shop, "SELECT DISTINCT round, metric FROM searches WHERE method = 'ddm_aeda'")
    always = {(0, "rmse"), *product((1, 2), ("liked_found", "diversity", "updates"))}
    # A first round may find every like, which leaves no list or rating to measure.
    assert always | set(product([1], ("hit_rate", "map", "ndcg"))) <= set(rounds)
    # The run's RMSE is its rating head's, though it ranks by another.
    [(searched,)] = rows_of(
        shop, "SELECT valid_value FROM searches WHERE metric = 'rmse' AND round = 0 AND seed = 0"
    )
    of_run = """SELECT value FROM metrics JOIN runs USING (run_id)
        WHERE metric = 'rmse' AND split = 'valid' AND runs.seed = 0"""
    assert rows_of(shop, of_run) == [(pytest.approx(searched, abs=1e-4),)]
    # On validation a search starts from the training rows, as the evaluator does.
    api.run("shop", models=["ease"], settings={"cutoffs": 6}, folder=shop)
    recall = "SELECT value FROM trial_metrics WHERE k = 6 AND metric = 'recall' AND split = 'valid'"
    ranked = dict(rows_of(shop, "SELECT method, valid_liked_found FROM best_search"))
    assert [(pytest.approx(ranked["ease_static"]),)] == rows_of(shop, recall)
    wins = "SELECT rival, liked_found > rival_liked_found AND p_value < 0.01 FROM search_tests"
    tests = dict(rows_of(shop, f"{wins} WHERE method = 'ease_greedy'"))
    assert tests == {"random": True, "ease_static": False}
    assert swept(shop, "searches", models=["random", "ddm_aeda", "ease"], seeds=[0, 1]).trained == 0


def test_methods_are_tested_and_ranked_on_the_seeds_that_they_share(shop):
    swept(shop, "searches", models=["random", "ease_static"], seeds=[0, 1])
    ranked = "SELECT method, seed_list FROM best_search ORDER BY 1"
    assert rows_of(shop, ranked) == [("ease_static", "0 1"), ("random", "0 1")]
    sweep = new_sweep(shop, "searches", models=["random", "ease_static"], seeds=[0, 1])
    searches = sweep.experiment("shop")
    _, *without_the_first = (outcome for _, outcome in searches.run(searches.trials()))
    [test] = (t for t in searches.comparisons(without_the_first) if t["pool"] == "catalogue")
    last = f"SELECT value FROM searches WHERE {FOUND} AND pool = 'catalogue' AND round = 2"
    [(random,)] = rows_of(shop, f"{last} AND method = 'random' AND seed = 1")
    assert (test["seed_list"], test["rival_liked_found"]) == ("1", pytest.approx(random))


def test_the_best_on_validation_leads_people_until_the_settings_change(shop):
    swept(shop, "searches", models=["winnow_managed", "ease", "popularity_greedy"], seeds=[0])
    best = "SELECT method FROM best_search WHERE method != 'ease_static' LIMIT 1"
    assert (
        rows_of(shop, best)
        == [("ease_greedy",)]
        == [(api.search("shop", folder=shop).record.method,)]
    )
    set_own_settings(shop, SHORT | {"shown": 4})
    api.run("shop", select=["interactions"], folder=shop)
    assert rows_of(shop, "SELECT DISTINCT is_current FROM searches") == [(False,)]
    assert api.search("shop", folder=shop).record.method == "winnow_managed"


@pytest.mark.slow
def test_the_papers_ablations_and_grid_reach_the_report_beside_a_models(shop):
    swept(shop, "ablation", models=["ddm_aeda", "lightgcn"])
    swept(shop, "sensitivity", models=["ddm_aeda"])
    variants = dict(rows_of(shop, f"SELECT variant, run_id FROM ablation WHERE {FOUND}"))
    assert variants["w/o image"] != variants["whole"] == variants["w/o Adaptive"]
    grid = rows_of(shop, f"SELECT count(*), count(DISTINCT run_id) FROM sensitivity WHERE {FOUND}")
    assert grid == [(13, 1)]
    tables = api.report(folder=shop).parent / "shop"
    assert "w/o Adaptive" in (tables / "ablation_in_searches.csv").read_text()
    assert "lightgcn" in (tables / "ablation.csv").read_text()
    assert "False,0.2,0.4" in (tables / "sensitivity.csv").read_text()


@pytest.mark.slow
def test_run_selects_searches_with_the_papers_preset(shop):
    options = {"preset": "ddm_aeda_paper", "seeds": [0], "folder": shop}
    table = (
        api.run("shop", select=["searches"], **options).experiments["searches"].tables["searches"]
    )
    assert set(table["method"]) == {"random", "ddm_aeda", "mlp_ieda", "rbm_msh_ieda", "dsvae_ieda"}
