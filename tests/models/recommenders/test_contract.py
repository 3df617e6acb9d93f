"""What every registered model must do."""

from dataclasses import replace
from functools import partial

import pytest
import torch
from safetensors.torch import load_file, save_file

from tests.models import planted as planting
from tests.models.planted import CHANCE, GROUPS, ITEMS, USERS
from winnowrec.models.device import pick_device
from winnowrec.models.errors import ModelError
from winnowrec.models.recommenders.base import BasketRecommender, GradientRecommender
from winnowrec.models.recommenders.pairwise import FactorRecommender
from winnowrec.models.recommenders.registry import model_type, registered
from winnowrec.models.recommenders.sequential import SequentialRecommender
from winnowrec.models.sparse import SparseMatrix
from winnowrec.models.training import trainer

VARIANTS = [pytest.param(name, {}, id=name) for name in registered()] + [
    pytest.param(name, {"full_softmax_items": 1, "sampled_items": 30}, id=f"{name}-sampled")
    for name in ("winnow", "truthsr")
]
planted = partial(planting.planted, device=pick_device())
every_model = pytest.mark.parametrize(("name", "settings"), VARIANTS)


class KilledError(Exception):
    pass


def fitted(name, settings, data, validation, seed=0, epochs=3, **options):
    kind = model_type(name)
    if issubclass(kind, GradientRecommender):
        settings = {"epochs": epochs, "patience": epochs, **settings}
    if issubclass(kind, SequentialRecommender):
        data = replace(data, forecasting=True)
    if issubclass(kind, FactorRecommender) and epochs < 10:
        settings = {"batch_size": 600, **settings}
    model = trainer.build(kind, kind.config_type(**settings), data, seed)
    history = trainer.train(model, validation, seed, **options)
    return model, [(epoch.epoch, epoch.loss, epoch.valid_score) for epoch in history.epochs]


@torch.no_grad()
def all_scores(model):
    return model.scorer()(torch.arange(USERS, device=model.data.device))


@every_model
def test_learns_a_planted_pattern(name, settings, precision):
    data, validation = planted()
    model, _ = fitted(name, settings, data, validation, epochs=10)
    if name == "popularity":
        assert torch.equal(all_scores(model)[7], data.likes.dense().sum(0))
    elif name == "biases":
        assert all_scores(model)[7].argmax() == data.likes.column_counts.argmax()
    else:
        assert validation.measure(model.scorer()) > 8 * CHANCE


@every_model
def test_repeats_under_a_seed(name, settings):
    first, again, other = (fitted(name, settings, *planted(), seed)[0] for seed in (1, 1, 2))
    assert torch.equal(all_scores(first), all_scores(again))
    if isinstance(first, GradientRecommender):
        assert not torch.equal(all_scores(first), all_scores(other))


@every_model
def test_resumes_to_the_same_result(name, settings, tmp_path, monkeypatch):
    if not issubclass(model_type(name), GradientRecommender):
        pytest.skip("has no epochs")
    monkeypatch.setattr(trainer, "CHECKPOINT_SECONDS", 0)
    whole, whole_history = fitted(name, settings, *planted(), epochs=4)

    def kill(epoch):
        if epoch.epoch == 2:
            raise KilledError

    checkpoint, ran = tmp_path / "checkpoint", []
    with pytest.raises(KilledError):
        fitted(name, settings, *planted(), epochs=4, checkpoint=checkpoint, on_epoch=kill)
    resumed, history = fitted(
        name, settings, *planted(), epochs=4, checkpoint=checkpoint, on_epoch=ran.append
    )
    assert [epoch.epoch for epoch in ran] == [3, 4]
    assert history == whole_history
    assert torch.equal(all_scores(resumed), all_scores(whole))


@every_model
def test_saves_and_loads(name, settings, tmp_path):
    data, validation = planted(cold=20)
    model, _ = fitted(name, settings, data, validation)
    save_file(model.state_dict(), tmp_path / "weights")
    loaded = trainer.build(type(model), model.config, model.data, seed=9)
    loaded.load_state_dict(load_file(tmp_path / "weights"))
    assert torch.equal(all_scores(loaded), all_scores(model))


@every_model
@pytest.mark.parametrize(
    "shape",
    [
        {"modalities": ()},
        {"modalities": ("text",), "missing": 150},
        {
            "modalities": ("text", "review", "image"),
            "missing": 100,
            "cold": 20,
            "forecasting": True,
        },
    ],
    ids=["no content", "mostly missing", "three, cold and by time"],
)
def test_copes_with_what_there_is(name, settings, shape):
    if name == "content" and not shape["modalities"]:
        with pytest.raises(ModelError, match="needs item text"):
            fitted(name, settings, *planted(**shape))
    else:
        scores = all_scores(fitted(name, settings, *planted(**shape))[0])
        assert scores.shape == (USERS, ITEMS)
        assert scores.isfinite().all()


@every_model
def test_ranks_a_basket_like_a_user_with_that_history(name, settings):
    if not issubclass(model_type(name), BasketRecommender):
        pytest.skip("has per-user parameters")
    data, validation = planted()
    model, _ = fitted(name, settings, data, validation)
    items = data.likes.columns[data.likes.rows == GROUPS]
    basket = SparseMatrix.from_entries(torch.zeros_like(items), items, (1, ITEMS))
    with torch.no_grad():
        torch.testing.assert_close(model.basket_scorer()(basket)[0], all_scores(model)[GROUPS])


@every_model
def test_a_refit_on_the_same_rows_for_the_best_epochs_is_the_judged_model(name, settings):
    data, validation = planted(cold=20)
    judged, epochs = fitted(name, settings, data, validation)
    best = max(epochs, key=lambda epoch: epoch[2])[0] if epochs else 0
    again = trainer.build(type(judged), judged.config, judged.data, seed=0)
    trainer.refit(again, judged.state_dict(), best, seed=0)
    assert torch.equal(all_scores(again), all_scores(judged))


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        pytest.param(name, settings, id=f"{name} {variant}")
        for name in registered()
        for variant, settings in model_type(name).ablations.items()
    ],
)
def test_each_ablation_takes_away_something_that_matters(name, settings):
    whole, ablated = (fitted(name, each, *planted(), epochs=2)[0] for each in ({}, settings))
    assert not torch.equal(all_scores(whole), all_scores(ablated))


@every_model
def test_every_parameter_gets_a_gradient(name, settings):
    kind = model_type(name)
    if not issubclass(kind, GradientRecommender):
        pytest.skip("has no epochs")
    data, _ = planted(("text", "review", "image"), forecasting=True)
    model = trainer.build(kind, kind.config_type(**settings), data, 0).train()
    next(model.losses()).backward()
    assert [name for name, weights in model.named_parameters() if weights.grad is None] == []
