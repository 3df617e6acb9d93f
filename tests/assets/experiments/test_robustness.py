import numpy as np
import pytest
import torch

from tests.shops import interactions, rows_of
from tests.sweeps import swept
from winnowrec.assets.cache.context import RunContext
from winnowrec.assets.features import modalities
from winnowrec.assets.features.content_graphs import item_content, item_graphs
from winnowrec.assets.training.model_inputs import ModelInputs
from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.prepare.noise import Noise
from winnowrec.data_lake.records.runs import all_runs
from winnowrec.data_lake.storage.store import Lake


def differing(clean, noisy):
    return {name for name in clean if clean[name].artifact.digest != noisy[name].artifact.digest}


@pytest.mark.parametrize("modality", ["text", "image", "review"])
def test_a_swap_changes_that_many_vectors_of_one_modality_and_its_graph(shop, modality):
    context, noise = RunContext(shop, "shop"), Noise(modality, 0.2, 3)
    clean, noisy = item_content(context), item_content(context, noise)
    assert differing(clean, noisy) == {modality}
    assert differing(item_graphs(context), item_graphs(context, noise)) == {modality}
    before, after = (side[modality].artifact.read("features") for side in (clean, noisy))
    assert before["item_id"].equals(after["item_id"])
    assert (before["vector"] != after["vector"]).sum() == round(0.2 * len(before))
    assert np.isin(after["vector"].to_numpy(), before["vector"].to_numpy()).all()


def test_removed_rows_take_their_reviews_out_of_doc2vec(shop):
    context, noise = RunContext(shop, "shop"), Noise("remove", 0.2, 0)
    assert differing(item_graphs(context), item_graphs(context, noise)) == {"review"}
    assert modalities.review_features(context).artifact.facts["training_reviews"] == 480
    assert item_content(context, noise)["review"].artifact.facts["training_reviews"] == 384


@pytest.mark.slow
def test_every_model_sees_one_corruption_and_is_judged_as_the_clean_run_is(shop):
    before = rows_of(shop, "FROM metrics ORDER BY ALL"), rows_of(shop, "FROM features ORDER BY ALL")
    finished = swept(shop, "robustness", ratios=[0.2], noises=["text", "add", "remove"])
    # The three clean runs were there, and lightgcn reads no text.
    assert (finished.trials, finished.trained) == (11, 8)
    table = "FROM robustness WHERE metric = 'recall' AND k = 20"
    counts = f"SELECT model, count(*), count(DISTINCT run_id) {table} GROUP BY 1 ORDER BY 1"
    assert rows_of(shop, counts) == [("jbm_diff", 4, 4), ("lightgcn", 4, 3), ("winnow", 4, 4)]
    removed = [
        r.record
        for r in all_runs(Lake.of(shop))
        if r.record.noise and r.record.noise.kind == "remove"
    ]
    assert len(removed) == 3
    assert len({tuple(record.inputs["noisy_interactions"]) for record in removed}) == 1
    scored = "SELECT list(user_id ORDER BY user_id) FROM user_metrics GROUP BY run_id"
    assert len(rows_of(shop, f"SELECT DISTINCT * FROM ({scored})")) == 1
    assert rows_of(shop, "SELECT count(DISTINCT run_id) FROM rankings") == [(6,)]
    assert before == (
        rows_of(shop, "FROM metrics ORDER BY ALL"), rows_of(shop, "FROM features ORDER BY ALL")
    )  # fmt: skip


def test_models_learn_from_the_noisy_rows_and_the_clean_ones_are_masked(shop):
    swept(shop, "robustness", models=["popularity"], ratios=[0.2])
    lake, learnt = Lake.of(shop), {}
    clean = interactions().filter(split="train").sort("user_id", "item_id")
    for record in (run.record for run in all_runs(lake) if run.record.noise):
        artifacts = {name: lake.get(*place) for name, place in record.inputs.items()}
        inputs = ModelInputs(artifacts, torch.device("cpu"))
        learnt[record.noise.kind] = len(inputs.training_data.seen.columns)
        masked = inputs.evaluator("test").seen.dense().nonzero()[:, 1]
        assert inputs.items.ids.gather(masked.numpy()).equals(clean["item_id"])
    assert learnt == {"add": 576, "remove": 384}


def test_a_noise_that_no_model_would_feel_is_refused(shop):
    with pytest.raises(InputError, match="Choose noises from: add, remove"):
        swept(shop, "robustness", models=["lightgcn"], noises=["text"])
