import subprocess
import sys
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch

from tests.models.planted import built, matrix, planted
from tests.models.recommenders.blend.shops import chains, data_of, events_of, refill_shop, window_of
from winnowrec.models.recommenders.blend.cases import folds_of
from winnowrec.models.recommenders.blend.model import Blend
from winnowrec.models.training import continuing, trainer

SMALL = {"width": 16, "epochs": 3}
CRIPPLED = {"learning_rate": 1e-9, "sharpness": 1e-3, "content_weight": 0}
COUNTED = ("each_like", "content", "transitions", "co_likes", "orders", "trends")


def trained(data, validation, name="blend", **settings):
    model = built(name, data, **SMALL | settings)
    trainer.train(model, validation, seed=0)
    return model


@torch.no_grad()
def measured(model, window):
    return window.measure(model.scorer())


@torch.no_grad()
def all_scores(model):
    return model.scorer()(torch.arange(model.data.users, device=model.data.device))


@cache
def refills(**settings):
    """Its recall in the days after its validation, once it is refitted as a champion is."""
    (data, window), (later, after) = refill_shop()
    champion = built("blend", later, **SMALL | settings)
    trainer.refit(champion, trained(data, window, **settings).state_dict(), 3, seed=0)
    return measured(champion, after), champion


def test_its_scores_follow_weights_that_are_loaded_or_trained_after_it_has_scored():
    data, validation = planted()
    model, other = (trained(data, validation, learning_rate=rate) for rate in (0.01, 0.02))
    assert not torch.equal(all_scores(model), all_scores(other))
    model.load_state_dict(other.state_dict())
    assert torch.equal(all_scores(model), all_scores(other))
    continuing.train_further(model, torch.arange(data.users), 2, seed=0)
    (fresh := built("blend", data, **SMALL)).load_state_dict(model.state_dict())
    assert torch.equal(all_scores(model), all_scores(fresh))


def test_it_finds_a_signal_that_winnow_was_denied(precision):
    data, validation = planted()
    validation = replace(validation, objective=("ndcg", 20))
    alone, blended = (trained(data, validation, name, **CRIPPLED) for name in ("winnow", "blend"))
    assert torch.equal(alone.table, blended.table)
    with torch.no_grad():
        assert validation.measure(blended.validation_scorer()) > 3 * measured(alone, validation)


def test_it_learns_when_an_item_is_due_again():
    assert refills()[0] > 0.85
    assert refills(without_signals=("repeats", *COUNTED))[0] < 0.6


def test_where_repeats_count_the_epochs_are_chosen_on_new_items():
    data = data_of(events_of([(0, 0, 1), (1, 1, 1)], 2, 3, today=1))
    steering = built("blend", data).steering(window_of([(0, 0), (0, 2), (1, 1)], data))
    assert steering.targets.dense().tolist() == [[0, 0, 1], [0, 0, 0]]
    assert torch.equal(steering.seen.dense(), data.seen.dense())


def test_a_users_scores_do_not_depend_on_who_is_scored_with_them():
    model = refills()[1]
    with torch.no_grad():
        alone = model.history_scorer()(model.data.histories.take(model.data.likes.columns.new([7])))
    torch.testing.assert_close(alone[0], all_scores(model)[7], atol=1e-3, rtol=0)


def test_it_learns_what_follows_what():
    data, window = chains()
    window = replace(window, objective=("recall", 1))
    others = tuple(name for name in COUNTED if name != "transitions")
    with_them, without = (
        measured(trained(data, window, without_signals=left_out, **CRIPPLED), window)
        for left_out in (others, COUNTED)
    )
    assert with_them > 0.95
    assert without < 0.3


def test_validation_is_scored_by_a_ranker_that_never_saw_the_users_targets():
    data, validation = planted()
    odd = torch.as_tensor(folds_of(validation.targets.rows.numpy(force=True)) == 1).to(data.device)
    moved = torch.where(odd, validation.targets.columns.roll(2), validation.targets.columns)
    other = replace(validation, targets=replace(validation.targets, columns=moved))
    models = [trained(data, each, epochs=1, trees=0, shortlist=200) for each in (validation, other)]
    users = validation.targets.rows[odd]
    with torch.no_grad():
        fair, flattered = (
            [scorer(model)(users) for model in models]
            for scorer in (Blend.validation_scorer, Blend.scorer)
        )
    assert torch.equal(*fair)
    assert not torch.allclose(*flattered, atol=0.1)


@pytest.mark.parametrize("stride", [1, 2, 5, 20, 64, 1000])
def test_evenly_spaced_users_fill_both_folds(stride):
    assert 0.45 < folds_of(np.arange(2000) * stride).mean() < 0.55


@pytest.mark.parametrize("lengths", [(10, 50), (50, 10)])
def test_a_refit_and_a_load_have_a_sequence_model_if_the_validated_run_had(lengths):
    data, window = chains()
    validated = trained(data, window, long_history=lengths[0])
    refitted, loaded = (built("blend", data, long_history=lengths[1], **SMALL) for _ in range(2))
    trainer.refit(refitted, validated.state_dict(), epochs=3, seed=0)
    loaded.load_state_dict(refitted.state_dict())
    assert (refitted.sequence is None) == (validated.sequence is None)
    assert torch.equal(all_scores(loaded), all_scores(refitted))


def test_with_too_few_cases_it_is_winnow():
    data, validation = planted()
    few = validation.sampled(20)
    assert torch.equal(*(all_scores(trained(data, few, name)) for name in ("blend", "winnow")))


def test_long_histories_get_a_sequence_model_that_resumes_and_refits(tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "CHECKPOINT_SECONDS", 0)
    data, window = chains()
    assert built("blend", data).sequence is None
    assert built("blend", data, long_history=10, without_signals="sequence").sequence is None
    first, resumed, refitted = (built("blend", data, long_history=10, **SMALL) for _ in range(3))
    trainer.train(first, window, 0, tmp_path / "run.safetensors")
    assert "sequence_log_chance" in first.ranker.names
    assert measured(first.sequence, window) > 0.9
    trainer.refit(refitted, first.state_dict(), epochs=3, seed=0)
    assert torch.equal(all_scores(refitted.sequence), all_scores(first.sequence))
    monkeypatch.setattr(type(first.sequence), "losses", None)
    trainer.train(resumed, window, 0, tmp_path / "run.safetensors")
    assert torch.equal(all_scores(resumed), all_scores(first))


@pytest.mark.parametrize("name", ["blend", "most_ordered", "recent_bestsellers"])
def test_a_basket_is_completed_from_orders_and_not_from_what_its_buyers_also_like(name):
    """Everyone buys item 0 and item 2 on different days, and a few order item 1 with item 0."""
    rows = [(user, item, day) for user in range(40) for item, day in ((0, 1), (2, 5))]
    rows += [(user, 1, 1) for user in range(8)] + [(user, 3 + user, 9) for user in range(40)]
    model = built(name, data_of(events_of(rows, 40, 43, today=9)))
    with torch.no_grad():
        basket = matrix([[0]], 43, model.data.device)
        together, liked = model.completion_scorer()(basket), model.basket_scorer()(basket)
    assert (together[0, 1:].argmax() + 1, liked[0, 1:].argmax() + 1) == (1, 2)
    assert together.isfinite().all()


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
@pytest.mark.slow
def test_lightgbm_starts_no_threads_which_beside_torchs_crash_macos(tmp_path):
    torch.save(refills()[1].ranker.get_extra_state(), tmp_path / "state")
    program = f"""
import os, lightgbm, numpy, torch
from winnowrec.models.recommenders.blend.ranker import Ranker
state, ranker = torch.load({str(tmp_path / "state")!r}), Ranker()
before = len(os.listdir("/proc/self/task"))
ranker.set_extra_state(state)
grown = next(correction for correction in ranker.corrections if correction.trees)
grown.grown(numpy.ones((5000, len(ranker.names)), numpy.float32)), grown.as_json()
print(len(os.listdir("/proc/self/task")) - before)"""
    ran = subprocess.run(
        [sys.executable, "-c", program], env={"OMP_NUM_THREADS": "2"}, capture_output=True
    )
    assert ran.stdout.strip() == b"0", ran.stderr


def test_scores_are_finite_for_a_user_who_has_had_nearly_everything():
    data, window = chains(items=15)
    assert np.isfinite(all_scores(trained(data, window)).numpy(force=True)).all()
