from functools import cache

import numpy as np
import pytest
import torch
from torch.nn.functional import normalize

from tests.models.planted import GROUPS, ITEMS, USERS, matrix, planted
from winnowrec.models.data import TrainingData
from winnowrec.models.device import fast_dtype
from winnowrec.models.errors import ModelError
from winnowrec.models.histories import Histories
from winnowrec.models.recommenders.base import SearchableRecommender, Taste
from winnowrec.models.recommenders.registry import model_type
from winnowrec.models.search import methods
from winnowrec.models.search.loop import Search, Searcher
from winnowrec.models.search.methods import CATALOGUE, RATED, Strategy
from winnowrec.models.search.search_settings import SearchSettings
from winnowrec.models.search.simulation import Simulation
from winnowrec.models.settings import Settings
from winnowrec.models.training import trainer

EVERYTHING = torch.ones(ITEMS, dtype=torch.bool)
METHODS = [
    "random", "ddm_aeda", "ddm_aeda_static", "mlp_ieda", "rbm_msh_ieda", "dsvae_ieda",
    "winnow_eda", "winnow_managed", "winnow_greedy", "ease_greedy",
]  # fmt: skip


def trained(name, seed=0):
    return _trained(name, seed, fast_dtype(torch.device("cpu")))


@cache
def _trained(name, seed, precision):
    data, validation = planted()
    kind = model_type(name)
    quick = {"epochs": 6} if "epochs" in kind.config_type.model_fields else {}
    model = trainer.build(kind, kind.config_type(**quick), data, seed)
    trainer.train(model, validation, seed)
    return model


def searcher(name, seed=0, **settings):
    method = methods.known(name)
    return Searcher(trained(method.model, seed), method.strategy, SearchSettings(**settings))


def rounds(search, likes, count):
    """Users × rounds × shown. `likes` says which of the items that it is given are liked."""
    shown = []
    for _ in range(count):
        shown.append(search.propose())
        search.answer(shown[-1], likes(shown[-1]))
    return torch.stack(shown, 1)


@pytest.mark.parametrize("name", METHODS)
def test_with_no_likes_one_like_or_no_neighbours_every_item_is_shown_once(name, precision):
    histories = Histories.of_likes(matrix([[], [3], [3, 13, 23]], ITEMS), USERS)
    search = Search(searcher(name, shown=50), histories, EVERYTHING, 0)
    shown = rounds(search, lambda items: items % GROUPS == 3, 5).flatten(1).tolist()
    for items, known in zip(shown, ([], [3], [3, 13, 23]), strict=True):
        left = ITEMS - len(known)
        assert sorted(items[:left] + known) == list(range(ITEMS))
        assert set(items[left:]) == {-1}


class Peak(SearchableRecommender):
    """Fitness falls with the distance from one item. A first population knows nothing of it."""

    predicts_ratings = True

    def __init__(self, genotypes, top):
        nothing = matrix([[]], len(genotypes))
        super().__init__(Settings(), TrainingData(nothing, nothing))
        self.genotypes, self.heights = genotypes, genotypes @ genotypes[top]

    def basket_scorer(self):
        return lambda baskets: self.heights.repeat(len(baskets), 1)

    def taste(self):
        return Taste(self.genotypes, lambda histories, items: self.genotypes[items])


def test_breeding_climbs_to_a_planted_optimum_from_poor_likes(precision):
    """Of 50 searches, each with its own samples. Blind ones would reach the top in a tenth."""
    points = torch.randn(3000, 6, generator=torch.Generator().manual_seed(0))
    model = Peak(normalize(points - points.mean(1, keepdim=True)), top=1234)
    settings = SearchSettings(population=40, generations=2, managed=False, bred_lead=100)
    poor = Histories.of_likes(matrix([model.heights.argsort()[1000:1020].tolist()] * 50, 3000), 1)
    search = Search(Searcher(model, Strategy.EDA, settings), poor, torch.ones(3000).bool(), 0)
    shown = rounds(search, lambda items: torch.zeros_like(items).bool(), 5)
    reached = (shown == 1234).any(2).cumsum(1).float().mean(0)
    assert reached[0] < 0.7
    assert reached[3] > 0.85
    assert model.heights[shown[:, -1]].mean(1).median() > 0.8


def test_the_samples_decide_what_can_be_shown():
    histories = trained("winnow").data.histories.take(torch.arange(20))
    first, again, other = (
        Search(searcher("winnow_eda", population=4, bred_lead=100), histories, EVERYTHING, seed)
        for seed in (1, 1, 2)
    )
    assert torch.equal(shown := first.propose(), again.propose())
    assert not torch.equal(shown, other.propose())


@pytest.mark.parametrize("name", ["ddm_aeda", "winnow_eda", "winnow_managed", "winnow_greedy"])
def test_answers_teach_the_search_a_strangers_taste(name, precision):
    def found(method):
        wanted = torch.arange(GROUPS).unsqueeze(1)
        nobody = Histories.of_likes(matrix([[]] * GROUPS, ITEMS), USERS)
        shown = rounds(
            Search(searcher(method), nobody, EVERYTHING, 0), lambda i: i % GROUPS == wanted, 4
        )
        return (shown.flatten(1) % GROUPS == wanted).sum()

    assert found(name) > 2 * found("winnow_static")


@pytest.mark.parametrize(("name", "most_early"), [("ddm_aeda", 0.8), ("winnow_eda", 0.2)])
def test_management_fires_when_a_taste_changes_and_then_finds_more(name, most_early, precision):
    users = torch.arange(100)
    before, after = (users.unsqueeze(1) + shift for shift in (0, 3))

    def drift(managed, seed):
        method = searcher(name, seed, managed=managed, shown=4)
        search = Search(method, method.model.data.histories.take(users), EVERYTHING, seed)
        rounds(search, lambda items: (items - before) % GROUPS == 0, 1)
        early = managed and search.management.updates.mean().item()
        shown = rounds(search, lambda items: (items - after) % GROUPS == 0, 6)
        late = managed and search.management.updates.mean().item()
        return ((shown.flatten(1) - after) % GROUPS == 0).sum().item(), early, late

    (found, early, late), (unmanaged, _, _) = (
        np.mean([drift(managed, seed) for seed in range(4)], axis=0) for managed in (True, False)
    )
    assert early < most_early
    assert late > early + 0.5
    assert found > 1.05 * unmanaged


@pytest.mark.parametrize("name", ["ddm_aeda", "mlp_ieda", "rbm_msh_ieda", "dsvae_ieda"])
def test_retraining_changes_only_the_model_of_a_user_whose_answers_were_mispredicted(name):
    method = searcher(name, update="retrain", retraining_rate=0.002)
    shared = {key: value.clone() for key, value in method.model.state_dict().items()}
    search = Search(method, method.model.data.histories.take(torch.arange(2)), EVERYTHING, 0)
    items, liked = search.propose(), torch.tensor([[True] * 10, [True, False, False] * 3 + [False]])
    search.answer(items, liked)
    changes = search.management.corrections
    assert search.management.updates.tolist() == [0, 1]
    assert changes[0].abs().max() < 1e-4
    moved = changes[1, items[1]]
    assert moved[liked[1]].mean() > moved[~liked[1]].mean() + 0.01
    torch.testing.assert_close(method.model.state_dict(), shared, rtol=0, atol=0)


def test_a_model_with_no_preference_model_cannot_be_retrained():
    method = searcher("winnow_managed", update="retrain")
    with pytest.raises(ModelError, match="set update to ridge"):
        Search(method, method.model.data.histories, EVERYTHING, 0)


def test_a_query_leads_the_first_round():
    nobody = Histories.of_likes(matrix([[]], ITEMS), USERS)
    hint = (torch.arange(ITEMS) % GROUPS == 4).float().unsqueeze(0)
    shown = Search(searcher("winnow_managed"), nobody, EVERYTHING, 0, hint=hint).propose()
    assert (shown % GROUPS == 4).all()


def test_simulated_users_answer_from_held_out_rows_and_the_figures_are_exact():
    model = Peak(torch.arange(40.0, 0, -1).unsqueeze(1), top=0)  # ranks 0, 1, 2, …
    held_out = [[1, 4, 39], list(range(10, 30)), []]
    parts = (Histories.of_likes(matrix(rows, 40), 1) for rows in ([[0], [], []], held_out))
    simulation = Simulation(*parts, model.data, torch.ones(40).bool(), torch.eye(40))
    static = Searcher(model, Strategy.STATIC, SearchSettings(rounds=2, shown=2))
    whole, rated = (simulation.run(static, pool, 0) for pool in (CATALOGUE, RATED))
    assert (whole.users.tolist(), whole.liked_found.tolist()) == ([0, 1], [2, 0])
    assert (rated.users.tolist(), rated.liked_found.tolist()) == ([1], [4])
    metrics = [whole.metrics[number, name] for name in ("liked_found", "map") for number in (1, 2)]
    assert metrics == [0.5, 1, 0.25, 0.125]
    assert whole.metrics[1, "diversity"] == 1


@pytest.mark.parametrize(
    ("name", "message"),
    [("lightgcn_greedy", "Choose from: lightgcn_static."), ("winnow", "Unknown search method")],
)
def test_a_method_that_cannot_be_is_refused(name, message):
    with pytest.raises(ModelError, match=message):
        methods.known(name)


def test_rmse_also_counts_the_users_who_liked_nothing():
    rows = matrix([[0], [1]], 2)
    data = TrainingData(rows, rows, ratings=torch.tensor([1.0, 5.0]), like_threshold=4)
    model = Peak(torch.ones(2, 1), top=0)  # predicts 1
    model.data, nothing = data, Histories.of_likes(matrix([[], []], 2), 2)
    simulation = Simulation(nothing, data.histories, data, torch.ones(2).bool(), torch.eye(2))
    found = simulation.run(Searcher(model, Strategy.STATIC, SearchSettings(rounds=1)), CATALOGUE, 0)
    assert (found.users.tolist(), found.metrics[0, "rmse"]) == ([1], pytest.approx(8**0.5))
