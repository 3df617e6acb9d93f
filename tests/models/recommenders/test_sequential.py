from dataclasses import replace

import pytest
import torch

from tests.models.planted import built, matrix, planted
from winnowrec.models.data import TrainingData
from winnowrec.models.device import pick_device
from winnowrec.models.errors import ModelError
from winnowrec.models.evaluation import Evaluator
from winnowrec.models.ranking.list_builder import ListBuilder
from winnowrec.models.recommenders.baselines.sequential.tim4rec import state_space
from winnowrec.models.recommenders.baselines.sequential.truthsr import dempster
from winnowrec.models.training.trainer import train

each = pytest.mark.parametrize("name", ["sasrec", "truthsr", "tim4rec"])


def next_item_accuracy(name, walks, seconds, **settings):
    """Of the last item of each walk over 40 items, from those before it."""
    likes, targets = (matrix(part.tolist(), 40, pick_device()) for part in walks.split(4, 1))
    device = likes.columns.device
    seconds = (1e9 + seconds[:, :4].flatten().double()).to(device)
    data = TrainingData(likes, likes, forecasting=True, like_seconds=seconds)
    validation = Evaluator(targets, likes, torch.ones(40, device=device) > 0, ("recall", 1))
    model = built(name, data, width=32, learning_rate=0.01, dropout=0, **settings)
    return max(epoch.valid_score for epoch in train(model, validation, 0).epochs)


@each
def test_learns_which_way_a_history_runs(name):
    torch.manual_seed(0)
    steps = (2 * torch.randint(2, (600, 1)) - 1) * torch.arange(5)
    walks = (torch.randint(40, (600, 1)) + steps) % 40
    assert next_item_accuracy(name, walks, torch.zeros(600, 5), epochs=12) > 0.9


@pytest.mark.slow
def test_tim4rec_learns_that_a_long_gap_changes_what_comes_next():
    torch.manual_seed(0)
    is_long = torch.randint(2, (800, 5)).index_fill(1, torch.tensor(0), 0)
    walks = (torch.randint(40, (800, 1)) + (1 + 6 * is_long.roll(1, 1)).cumsum(1)) % 40
    aware, blind = (
        next_item_accuracy(
            "tim4rec", walks, (60 + 3e6 * is_long).cumsum(1), epochs=12, time_aware=on
        )
        for on in (True, False)
    )
    assert blind < 0.65 < 0.8 < aware


def test_tim4rec_reads_a_longer_history_as_if_it_had_been_built_with_it():
    whole, _ = planted(forecasting=True)
    early = whole.likes.places < 4
    likes = whole.likes.keep(early)
    model = built(
        "tim4rec", replace(whole, likes=likes, seen=likes, like_seconds=whole.like_seconds[early])
    )
    twin, users = built("tim4rec", whole), torch.arange(whole.users)
    score = ListBuilder(model).scorer(whole.histories, users)
    torch.testing.assert_close(
        score(users), twin.latest_states(whole.likes, users) @ twin.ids.weight.T
    )

    untimed = replace(whole, like_seconds=None).histories
    assert (model.history_scorer()(untimed) - score(users)).abs().max() > 1e-4
    assert not model.history_scorer()(untimed.keep(untimed.signs.values < 0)).any()


@each
def test_no_state_sees_a_later_like_or_time(name):
    data, _ = planted(forecasting=True)
    model, entries = built(name, data), torch.arange(6, device=data.device).unsqueeze(0)
    changed = torch.cat([entries[:, :4], entries[:, 4:] + 7], 1)
    first, second = (model.states(data.likes.columns[one], one) for one in (entries, changed))
    torch.testing.assert_close(first[:, :4], second[:, :4])
    assert not torch.allclose(first[:, 4], second[:, 4])


def test_an_epoch_predicts_each_like_but_the_first_once_from_its_own_history():
    likes = matrix([range(length) for length in (0, 1, 2, 4, 5, 11)], 11)
    model = built("truthsr", TrainingData(likes, likes, forecasting=True), window=3)
    batches = model._batches()
    read = torch.cat([windows.entries[windows.filled] for windows in batches])
    assert torch.equal(read.sort().values + 1, (likes.places > 0).nonzero().flatten())
    assert not any(likes.rows[windows.entries].diff().any() for windows in batches)


@each
def test_a_split_that_is_not_by_time_is_refused(name):
    with pytest.raises(ModelError, match=f"{name} .* would show it the future"):
        built(name, planted()[0])


@pytest.mark.parametrize("has_places", [True, False])
def test_tim4rec_refuses_places_for_times(has_places):
    data, _ = planted(forecasting=True)
    seconds = data.likes.places.double() if has_places else None
    with pytest.raises(ModelError, match="real time"):
        built("tim4rec", replace(data, like_seconds=seconds))


def test_the_dual_form_is_the_recurrence():
    torch.manual_seed(0)
    values, steps, decay = torch.randn(1, 7, 2, 3), torch.rand(1, 7, 2), torch.tensor([0.5, 4.0])
    writes, reads = torch.randn(2, 1, 7, 5)
    outputs, state = state_space(values, steps, decay, writes, reads)[0], torch.zeros(2, 3, 5)
    for place, step in enumerate(steps[0]):
        written = (step.unsqueeze(1) * values[0, place]).unsqueeze(2) * writes[0, place]
        state = (-decay * step).exp().view(2, 1, 1) * state + written
        torch.testing.assert_close(outputs[place], state @ reads[0, place])


def test_evidence_combines_by_dempsters_rule():
    evidence = torch.tensor([[4.0, 1.0, 0.0], [2.0, 5.0, 1.0]])
    strength = evidence.sum(1, keepdim=True) + 3
    (b1, b2), (u1, u2) = evidence / strength, 3 / strength
    agreement = 1 - (torch.outer(b1, b2).sum() - b1 @ b2)
    belief, doubt = (b1 * b2 + b1 * u2 + b2 * u1) / agreement, u1 * u2 / agreement
    torch.testing.assert_close(dempster(evidence[:1], evidence[1:], 3)[0], belief * 3 / doubt)
