from dataclasses import replace

import pytest
import torch

from tests.models.planted import CHANCE, GROUPS, ITEMS, USERS, matrix, planted
from winnowrec.models.recommenders import winnow
from winnowrec.models.recommenders.baselines.simple.content import ContentSimilarity
from winnowrec.models.recommenders.winnow import Winnow, WinnowConfig
from winnowrec.models.settings import Settings
from winnowrec.models.sparse import SparseMatrix
from winnowrec.models.training.trainer import build, train


def trained(data, validation, **settings):
    model = build(Winnow, WinnowConfig(width=32, epochs=4, **settings), data, seed=0)
    train(model, validation, seed=0)
    return model


def test_has_no_parameter_for_a_user():
    model = build(Winnow, WinnowConfig(), planted()[0], seed=0)
    assert {len(parameter) for parameter in model.parameters()} == {ITEMS}


@torch.no_grad()
def cold_recall(model, validation):
    return replace(validation, objective=("recall", 5)).measure(model.scorer())


def test_ranks_cold_items_from_their_content_at_least_as_well_as_similarity(precision):
    data, validation = planted(cold=40)
    model, similarity = trained(data, validation), ContentSimilarity(Settings(), data)
    assert cold_recall(model, validation) > max(0.9, cold_recall(similarity, validation))


def test_an_unsold_item_like_the_basket_outranks_unrelated_sold_ones(precision):
    data, _ = planted(cold=20)
    warm_targets = replace(planted(cold=20)[1], targets=data.likes)
    model = trained(data, replace(warm_targets, seen=data.likes.keep(data.likes.places == 0)))
    with torch.no_grad():
        scores = model.scorer()(torch.arange(GROUPS, device=data.device)).cpu()
    unsold = scores[:, -GROUPS:].diagonal().unsqueeze(1)
    unrelated = torch.arange(ITEMS) % GROUPS != torch.arange(GROUPS).unsqueeze(1)
    assert (unsold > scores)[unrelated].float().mean() > 0.8


def test_a_sampled_step_changes_only_its_items_and_their_neighbours(precision):
    data, _ = planted(modalities=("text",))
    config = WinnowConfig(width=8, full_softmax_items=1, sampled_items=2, batch_size=1)
    model = build(Winnow, config, data, seed=0).train()
    before, optimizer = model.table.detach().clone(), model.optimizer()
    next(model.losses()).backward()
    optimizer.step()
    changed = int((model.table != before).any(dim=1).sum())
    history, neighbours = 6, 5
    assert history <= changed <= ITEMS // GROUPS + 2 * (1 + neighbours)


@pytest.mark.parametrize("forecasting", [False, True])
def test_a_step_hides_some_of_each_history_and_keeps_some(forecasting):
    model = build(Winnow, WinnowConfig(ahead=100), planted(forecasting=forecasting)[0], seed=0)
    kept, hidden = model._corrupt(matrix([[5], *[range(size) for size in range(2, 60)]], ITEMS))
    assert (kept.lengths[0], hidden.lengths[0]) == (1, 0)
    assert kept.lengths.min() == 1 == hidden.lengths[1:].min()
    assert not (kept.dense() * hidden.dense()).any()
    all_later = kept.columns[kept.offsets[2:] - 1] < hidden.columns[hidden.offsets[1:-1]]
    assert bool(all_later.all()) == forecasting


@pytest.mark.skipif(torch.cuda.is_available(), reason="builds its baskets on the CPU")
def test_under_a_split_by_time_the_latest_item_counts_most(precision):
    model = trained(*planted(forecasting=True))
    with torch.no_grad():
        scores = model.basket_scorer()(matrix([[0, 1], [1, 0]], ITEMS))
    by_group = scores.view(2, -1, GROUPS).mean(1)
    assert by_group.argmax(1).tolist() == [1, 0]


def test_an_item_with_only_dislikes_is_not_lifted_as_new(precision):
    data, validation = planted(cold=20)
    new, disliked = ITEMS - 2 * GROUPS, ITEMS - GROUPS
    pair = torch.tensor([[5], [disliked]], device=data.device)
    data = replace(data, seen=data.likes + SparseMatrix.from_entries(*pair, (USERS, ITEMS)))
    model = trained(data, validation)
    with torch.no_grad():
        scores = model.scorer()(torch.arange(1, device=data.device))[0]
    assert scores[new] > scores[disliked] + 3


@pytest.mark.parametrize("batch_size", [8, 300], ids=["on a few rows", "on the whole table"])
def test_a_softmax_in_groups_learns_as_much(batch_size, monkeypatch, precision):
    monkeypatch.setattr(winnow, "_GROUP_USERS", batch_size // 4)
    data, validation = planted(modalities=())
    sampled = {"full_softmax_items": 1, "sampled_items": 10, "batch_size": batch_size}
    whole, grouped = (trained(data, validation, **sampled, grouped_users=n) for n in (USERS, 0))
    assert not torch.equal(whole.table, grouped.table)
    with torch.no_grad():
        recalls = [validation.measure(model.scorer()) for model in (whole, grouped)]
    assert recalls[1] > max(4 * CHANCE, recalls[0] - 0.1)


def test_a_default_batch_four_times_the_usual_takes_twice_the_rate(monkeypatch):
    monkeypatch.setattr(winnow, "_STEPS_AN_EPOCH", 3)
    monkeypatch.setattr(winnow, "_LARGEST_BATCH", USERS // 12)
    data, validation = planted(modalities=())
    grouped = {"full_softmax_items": 1, "sampled_items": 10, "grouped_users": 0}
    default = trained(data, validation, **grouped, learning_rate=0.01)
    stated = trained(data, validation, **grouped, learning_rate=0.02, batch_size=USERS // 3)
    assert torch.equal(default.table, stated.table)
