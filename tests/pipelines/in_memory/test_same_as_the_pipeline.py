"""The in-memory calls give what a working folder gives."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tests.shops import QUICK, interactions, items
from winnowrec.pipelines import api

LIST = ["rank", "item_id", "score"]


def frames_of(store):
    return [
        pl.read_parquet(next(store.glob(f"frames/shop/{r}-*"))) for r in ("interactions", "items")
    ]


def measured(folder, model):
    query = f"SELECT metric, k, value FROM metrics WHERE split = 'test' AND model = '{model}'"
    rows = api.sql(query, folder=folder).rows()
    return {f"{metric}@{k}" if k else metric: value for metric, k, value in rows}


@pytest.mark.slow
def test_every_kind_of_list_is_the_champions(store):
    model = api.fit(*frames_of(store), settings={"epochs": 4, "width": 16, "window_users": 20})
    for kind in ("for_you", "new", "again", "similar"):
        served = api.recommend("shop", all=True, kind=kind, k=5, folder=store)
        own = model.similar(k=5) if kind == "similar" else model.recommend(k=5, kind=kind)
        assert served.model == "blend"
        assert_frame_equal(own, served.items.drop("title"), check_dtypes=False, abs_tol=1e-5)
    for kind in ("for_you", "together"):
        asked = {"items": ["cup-red", "teapot-blue"], "kind": kind, "k": 5}
        served = api.recommend("shop", **asked, folder=store).items
        assert_frame_equal(model.recommend(**asked), served[LIST], check_dtypes=False, abs_tol=1e-5)


def test_a_run_with_all_four_modalities_has_the_same_scores_and_metrics(shop):
    def fitted(name):
        return api.fit(interactions(), items(), name, QUICK, images=shop / "pictures")

    rated = fitted("preference_denoiser").evaluate(interactions().filter(split="test"))
    assert rated["rmse"] == pytest.approx(measured(shop, "preference_denoiser")["rmse"])
    model = fitted(name := "jbm_diff")
    found = model.evaluate(interactions().filter(split="test"))
    assert found.pop("users") == 60
    assert found == pytest.approx(measured(shop, name))
    assert "text, review, image, category" in repr(model)
    assert "Left out: 60 rows marked test." in model.notes
    query = f"FROM rankings WHERE run_id IN (SELECT run_id FROM metrics WHERE model = '{name}')"
    both = api.sql(query, folder=shop).join(model.recommend(k=40), ["user_id", "item_id"])
    assert len(both) >= 60 * 19
    assert both["score"].to_list() == pytest.approx(both["score_right"].to_list(), abs=1e-5)


@pytest.mark.parametrize("method", ["time", "user-time", "leave-last-out", "random", "cold-item"])
def test_split_fit_and_evaluate_give_the_metrics_of_a_run(store, method):
    events, products = frames_of(store)
    products = products.select("item_id")
    api.add("other", interactions=events, items=products, split=method, folder=store)
    api.run("other", models=["item_knn"], folder=store)
    train, valid, test = api.split(events, method)
    found = api.fit(train, products, "item_knn", valid=valid).evaluate(test)
    del found["users"]
    assert found == pytest.approx(measured(store, "item_knn"))
