import pytest
import torch

from tests.models.planted import ITEMS, matrix, planted
from winnowrec.models.errors import ModelError
from winnowrec.models.recommenders.baselines.simple.ease import Ease, EaseConfig
from winnowrec.models.recommenders.pairwise import draw_unliked
from winnowrec.models.training.trainer import build, train


def ease(**settings):
    data, validation = planted()
    model = build(Ease, EaseConfig(**settings), data, seed=0)
    train(model, validation, seed=0)
    return model, validation.measure(model.scorer())


def test_ease_is_a_ridge_regression_of_each_item_on_the_others():
    model, _ = ease(regulariser=7)
    likes = model.data.likes.dense()
    others = likes[:, 1:]
    ridge = others.T @ others + 7 * torch.eye(ITEMS - 1, device=likes.device)
    expected = torch.linalg.solve(ridge, others.T @ likes[:, 0])
    torch.testing.assert_close(model.weights[1:, 0], expected, atol=1e-5, rtol=0)
    assert not model.weights.diagonal().any()


def test_ease_chooses_a_regulariser_that_its_neighbours_do_not_beat():
    model, score = ease()
    chosen = model.regulariser.item()
    assert ease(regulariser=chosen)[1] == score
    assert score >= max(ease(regulariser=chosen * factor)[1] for factor in (3, 1 / 3))


def test_ease_refuses_a_large_catalogue():
    with pytest.raises(ModelError, match="200 items"):
        ease(most_items=100)


def test_unliked_items_are_not_the_users_own_and_are_known_from_training():
    torch.manual_seed(0)
    likes = matrix([[user % 10, (user + 1) % 10] for user in range(500)], 50)
    drawn = draw_unliked(likes)
    assert not likes.has(likes.rows, drawn).any()
    assert set(drawn.tolist()) == set(range(10))


def test_drawing_ends_for_a_user_who_liked_everything():
    assert set(draw_unliked(matrix([[0, 1]], 2)).tolist()) <= {0, 1}
