import math
import os

import pytest
import torch

from tests.models.planted import matrix, planted
from winnowrec.models import losses
from winnowrec.models.errors import DivergedError
from winnowrec.models.recommenders.base import GradientRecommender, TrainingConfig
from winnowrec.models.training import checkpoints, trainer
from winnowrec.models.training.row_adamw import RowAdamW
from winnowrec.models.training.trainer import build, train


class Walker(GradientRecommender):
    """Its one weight grows by the learning rate in each epoch, and is its scorer."""

    def __init__(self, config, data):
        super().__init__(config, data)
        self.weight = torch.nn.Parameter(torch.zeros(()))

    def losses(self):
        yield -self.weight

    def scorer(self):
        return self.weight.item()


class Scripted:
    def __init__(self, scores):
        self.scores, self.shown = iter(scores), []

    def sampled(self, most_users=None):
        return self

    def measure(self, weight):
        self.shown.append(weight)
        return next(self.scores)


def walk(scores, **settings):
    model = build(Walker, TrainingConfig(**{"learning_rate": 1, **settings}), planted()[0], seed=0)
    validation = Scripted(scores)
    return train(model, validation, seed=0), model.weight.item(), validation.shown


def test_stops_when_validation_stalls_and_keeps_the_best_epoch():
    history, weight, _ = walk([1, 3, 2, 3, 9], patience=2)
    assert (len(history.epochs), history.best_epoch, weight) == (4, 2, pytest.approx(2))


def test_waits_out_an_early_plateau():
    assert walk([3, 2, 2, 2, 9, 1, 1], patience=2, min_epochs=5)[0].best_epoch == 5


def test_judges_and_keeps_the_average_while_training_goes_on_from_the_weights():
    _, weight, shown = walk([1, 2, 3], epochs=3, averaging=0.25)
    assert shown == pytest.approx([1, 1.75, 2.6875])
    assert weight == pytest.approx(2.6875)


def test_the_rate_decays_by_epoch():
    assert walk([1, 2, 3], epochs=3, rate_decay=1)[2] == pytest.approx([1, 1.5, 11 / 6])


def test_divergence_is_an_error():
    with pytest.raises(DivergedError, match="learning_rate"):
        walk([1] * 9, learning_rate=3e38)


@pytest.mark.parametrize("sparse", [False, True])
def test_row_adamw_is_adamw_on_the_rows_that_have_a_gradient(sparse):
    torch.manual_seed(0)
    start, rows = torch.randn(5, 3), torch.tensor([3, 1, 3])
    ours, theirs = (torch.nn.Parameter(start.clone()) for _ in range(2))
    optimizers = RowAdamW([ours], 0.1, 0.5), torch.optim.AdamW([theirs], 0.1, weight_decay=0.5)
    for _ in range(3):
        torch.nn.functional.embedding(rows, ours, sparse=sparse).square().sum().backward()
        theirs[rows].square().sum().backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
    torch.testing.assert_close(ours[rows], theirs[rows])
    torch.testing.assert_close(ours[0], start[0] if sparse else theirs[0])


def test_the_fused_softmax_has_the_plain_ones_value_and_gradients(monkeypatch, precision):
    monkeypatch.setattr(losses, "block_rows", lambda width, device: 1)
    torch.manual_seed(0)
    inputs = [torch.randn(*shape, requires_grad=True) for shape in ((4, 3), (6, 3), (6,))]
    targets, masked = matrix([[0, 2], [], [5], [1]], 6), matrix([[1], [0], [], [3, 4]], 6)
    logits = (inputs[0] @ inputs[1].T + inputs[2]).masked_fill(masked.dense() > 0, -torch.inf)
    plain = -logits.log_softmax(1)[targets.rows, targets.columns].mean()
    fused = losses.softmax_loss(*inputs, targets, masked)
    tolerance = {"atol": 0.03, "rtol": 0.03} if precision == torch.bfloat16 else {}
    torch.testing.assert_close(fused, plain, **tolerance)
    gradients = [torch.autograd.grad(2 * loss, inputs) for loss in (fused, plain)]
    torch.testing.assert_close(*gradients, **tolerance)
    partly = torch.autograd.grad(2 * losses.softmax_loss(*inputs, targets, masked, 2), inputs[:2])
    learned = torch.tensor([1, 1, 0])
    torch.testing.assert_close(partly, [one * learned for one in gradients[1][:2]], **tolerance)


def test_a_checkpoint_is_flushed_through_a_handle_that_may_write(tmp_path, monkeypatch):
    written = []
    monkeypatch.setattr(os, "fsync", lambda handle: written.append(os.write(handle, b"")))
    checkpoints.save(tmp_path / "checkpoint", {"weights": torch.ones(1)}, "[]")
    assert written == [0]


def test_contrast_is_info_nce_on_cosines():
    loss = losses.contrast(3 * torch.eye(4), torch.eye(4), temperature=0.5)
    assert loss.item() == pytest.approx(-math.log(math.exp(2) / (math.exp(2) + 3)))


@pytest.mark.parametrize(
    ("damage", "epochs_run"),
    [(bytes, 0), (lambda whole: whole[:-3], 2), (lambda whole: whole[:-1] + b"x", 2)],
    ids=["whole", "cut", "a wrong byte"],
)
def test_a_damaged_checkpoint_is_not_resumed(damage, epochs_run, tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "CHECKPOINT_SECONDS", 0)
    path, config = tmp_path / "checkpoint", TrainingConfig(learning_rate=1, epochs=2)
    for _ in range(2):
        model, validation = build(Walker, config, planted()[0], seed=0), Scripted([1, 2])
        train(model, validation, 0, path)
        path.write_bytes(damage(path.read_bytes()))
    assert (len(validation.shown), model.weight.item()) == (epochs_run, pytest.approx(2))
