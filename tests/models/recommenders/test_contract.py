"""What every registered model must do."""

from dataclasses import replace
from functools import cache, partial
from itertools import islice
from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import load_file, save_file

from tests.models import planted as planting
from tests.models.planted import CHANCE, GROUPS, ITEMS, USERS
from winnowrec.models.data import Modality
from winnowrec.models.device import pick_device
from winnowrec.models.errors import ModelError
from winnowrec.models.neighbours.nearest_items import nearest_neighbours
from winnowrec.models.recommenders.base import BasketRecommender, GradientRecommender
from winnowrec.models.recommenders.baselines.collaborative.lightgcn import LightGCN
from winnowrec.models.recommenders.pairwise import FactorRecommender
from winnowrec.models.recommenders.registry import model_type, registered
from winnowrec.models.recommenders.sequential import SequentialRecommender
from winnowrec.models.sparse import SparseMatrix
from winnowrec.models.training import trainer

VARIANTS = [pytest.param(name, {}, id=name) for name in registered()] + [
    pytest.param(name, {"full_softmax_items": 1, "sampled_items": 30}, id=f"{name}-sampled")
    for name in ("winnow", "truthsr", "sasrec")
]
IDLE_BY_DESIGN = (
    "critic.network.2.bias",  # mmssl: it cancels between real and generated rows
    "subjective.pool.",  # truthsr: attention over one view, the reviews
)
NEED_OTHER_DATA = ({"without_signals": ("sequence",)}, {"without_signals": ("repeats",)})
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


def trained(name, settings, **options):
    """With seed 0. Tests share it, so none may change it."""
    return _trained(name, tuple(settings.items()), **options)


@cache
def _trained(name, settings, cold=0):
    return fitted(name, dict(settings), *planted(cold=cold))


@torch.no_grad()
def all_scores(model):
    return model.scorer()(torch.arange(USERS, device=model.data.device))


@every_model
def test_learns_a_planted_pattern(name, settings, precision):
    data, validation = planted()

    def end_once_learned(epoch):
        if epoch.valid_score > 8 * CHANCE and name != "blend":  # whose ranker is still to come
            raise KilledError

    try:
        model, _ = fitted(name, settings, data, validation, epochs=10, on_epoch=end_once_learned)
    except KilledError:
        return
    if name == "popularity":
        assert torch.equal(all_scores(model)[7], data.likes.dense().sum(0))
    elif name in ("recent_bestsellers", "most_ordered"):
        # Impersonal but for a user's own items, which are masked here.
        others = data.likes.dense()[[7, 8]].sum(0) == 0
        assert torch.equal(all_scores(model)[7, others], all_scores(model)[8, others])
    elif name == "biases":
        assert all_scores(model)[7].argmax() == data.likes.column_counts.argmax()
    else:
        assert validation.measure(model.scorer()) > 8 * CHANCE


@every_model
def test_repeats_under_a_seed(name, settings):
    first, _ = trained(name, settings)
    again, other = (fitted(name, settings, *planted(), seed)[0] for seed in (0, 1))
    assert torch.equal(all_scores(first), all_scores(again))
    if isinstance(first, GradientRecommender):
        assert not torch.equal(all_scores(first), all_scores(other))


@every_model
def test_resumes_to_the_same_result(name, settings, tmp_path, monkeypatch):
    if not issubclass(model_type(name), GradientRecommender):
        pytest.skip("has no epochs")
    monkeypatch.setattr(trainer, "CHECKPOINT_SECONDS", 0)
    whole, whole_history = trained(name, settings)

    def kill(epoch):
        if epoch.epoch == 1:
            raise KilledError

    checkpoint, ran = tmp_path / "checkpoint", []
    with pytest.raises(KilledError):
        fitted(name, settings, *planted(), checkpoint=checkpoint, on_epoch=kill)
    resumed, history = fitted(
        name, settings, *planted(), checkpoint=checkpoint, on_epoch=ran.append
    )
    assert [epoch.epoch for epoch in ran] == [2, 3]
    assert history == whole_history
    assert torch.equal(all_scores(resumed), all_scores(whole))


@every_model
def test_saves_and_loads(name, settings, tmp_path):
    model, _ = trained(name, settings, cold=20)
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
    model, _ = trained(name, settings)
    if name == "blend":  # it reads times, and a basket has none
        data, validation = planted()
        model, _ = fitted(name, settings, replace(data, like_seconds=None), validation)
    items = model.data.likes.columns[model.data.likes.rows == GROUPS]
    basket = SparseMatrix.from_entries(torch.zeros_like(items), items, (1, ITEMS))
    with torch.no_grad():
        torch.testing.assert_close(model.basket_scorer()(basket)[0], all_scores(model)[GROUPS])


@every_model
def test_a_refit_on_the_same_rows_for_the_best_epochs_is_the_validated_model(name, settings):
    validated, epochs = trained(name, settings, cold=20)
    best = max(epochs, key=lambda epoch: epoch[2])[0] if epochs else 0
    again = trainer.build(type(validated), validated.config, validated.data, seed=0)
    trainer.refit(again, validated.state_dict(), best, seed=0)
    assert torch.equal(all_scores(again), all_scores(validated))


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        pytest.param(name, settings, id=f"{name} {variant}")
        for name in registered()
        for variant, settings in model_type(name).ablations.items()
    ],
)
def test_each_ablation_takes_away_something_that_matters(name, settings):
    if settings in NEED_OTHER_DATA:
        pytest.skip("test_blend.py plants what this part finds")
    whole, ablated = trained(name, {})[0], fitted(name, settings, *planted(), epochs=3)[0]
    assert not torch.equal(all_scores(whole), all_scores(ablated))


@every_model
def test_every_parameter_gets_a_gradient(name, settings):
    """In one of three steps, since a layer that starts at zero passes none on in the first."""
    kind = model_type(name)
    if not issubclass(kind, GradientRecommender):
        pytest.skip("has no epochs")
    data, _ = planted(("text", "review", "image"), forecasting=True)
    data = replace(data, ratings=data.seen.places % 5 + 1.0, like_threshold=2)
    model = trainer.build(kind, kind.config_type(**settings), data, 0).train()
    optimizer, idle = model.optimizer(), dict(model.named_parameters())
    for loss in islice(model.losses(), 3):
        loss.backward()
        idle = {n: w for n, w in idle.items() if w.grad is None or not w.grad.to_dense().any()}
        optimizer.step()
        optimizer.zero_grad()
    assert not [n for n in idle if not n.startswith(IDLE_BY_DESIGN)], "these get no gradient"


@every_model
def test_its_scores_follow_the_content_that_it_claims_to_read(name, settings):
    if not model_type(name).reads_content:
        pytest.skip("reads no content")
    data, validation = planted()
    order = torch.randperm(ITEMS)
    shuffled = {kind: modality.vectors[order] for kind, modality in data.modalities.items()}
    content = {kind: Modality(v, nearest_neighbours(v, 5)) for kind, v in shuffled.items()}
    misled, _ = fitted(name, settings, replace(data, modalities=content), validation)
    scores = all_scores(trained(name, settings)[0])
    assert (all_scores(misled) - scores).std() > 0.01 * scores.std(), "it ignores the content"


class ZeroGradients(LightGCN):
    """Still finds the planted pattern, since propagation alone does."""

    def loss(self, triples):
        return 0 * super().loss(triples)


class BlindToContent(LightGCN):
    reads_content = True


@pytest.mark.parametrize(
    ("kind", "check", "fault"),
    [
        (ZeroGradients, test_every_parameter_gets_a_gradient, "no gradient"),
        (BlindToContent, test_its_scores_follow_the_content_that_it_claims_to_read, "ignores"),
    ],
)
def test_the_contract_refuses_a_bad_model(kind, check, fault, monkeypatch):
    monkeypatch.setitem(registered(), kind.__name__, SimpleNamespace(load=lambda: kind))
    with pytest.raises(AssertionError, match=fault):
        check(kind.__name__, {})
