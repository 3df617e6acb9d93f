import pytest
import torch
from torch.nn.functional import normalize

from winnowrec.models.data import Modality, TrainingData
from winnowrec.models.evaluation import Evaluator, HeldOutRatings
from winnowrec.models.neighbours.nearest_items import nearest_neighbours
from winnowrec.models.recommenders.registry import model_type
from winnowrec.models.sparse import SparseMatrix
from winnowrec.models.training import trainer

USERS, ITEMS = 200, 60


def rmse(name, truth, **settings):
    """Each user has 30 training ratings and 10 held out. Content shows an item's parity."""
    torch.manual_seed(0)
    items, users = torch.rand(USERS, ITEMS).argsort(1), torch.arange(USERS).unsqueeze(1)
    train, valid = (
        SparseMatrix.from_entries(
            users.expand_as(part).flatten(),
            part.flatten(),
            (USERS, ITEMS),
            truth(users, part).flatten(),
        )
        for part in (items[:, :30], items[:, 30:40])
    )
    vectors = normalize(torch.eye(2, 8)[torch.arange(ITEMS) % 2] + 0.1 * torch.randn(ITEMS, 8))
    content = {"category": Modality(vectors, nearest_neighbours(vectors, 3))}
    seen = train.with_values(torch.ones_like(train.values))
    data = TrainingData(seen.keep(train.values >= 4), seen, content, False, train.values, 4)
    rated = HeldOutRatings(valid, data.rating_limits)
    validation = Evaluator(valid, seen, torch.ones(ITEMS).bool(), rated=rated)
    kind = model_type(name)
    model = trainer.build(kind, kind.config_type(**settings), data, 0)
    trainer.train(model, validation, 0)
    with torch.no_grad():
        return rated.rmse(model.scorer())


def test_biases_recover_a_sum_of_biases():
    def truth(users, items):
        return 1.0 + users % 3 + items % 3

    assert rmse("biases", truth, user_shrinkage=1e-6, item_shrinkage=0) < 1e-3


@pytest.mark.parametrize(
    "name", ["preference_denoiser", "mlp_preference", "rbm_preference", "dsvae_preference"]
)
def test_a_surrogate_learns_the_tastes_that_biases_cannot(name):
    def truth(users, items):
        return torch.where((users + items) % 2 == 0, 5.0, 2.0)

    assert rmse(name, truth, epochs=8) < 0.4 * rmse("biases", truth)
