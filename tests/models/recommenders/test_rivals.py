"""The rivals, on histories so small that the answer is known."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.models.planted import built, matrix, planted
from winnowrec.models.data import TrainingData
from winnowrec.models.errors import ModelError
from winnowrec.models.evaluation import Evaluator
from winnowrec.models.events import DAY_SECONDS, Events
from winnowrec.models.sparse import SparseMatrix
from winnowrec.models.training import trainer

ITEMS, TODAY = 30, 1.7e9
RIVALS = ["recent_bestsellers", "most_ordered", "item_knn", "tifu_knn", "session_knn", "als"]
VIEW, RETURN = 0.1, -1


def shop(*histories, times=lambda days_ago: TODAY - days_ago * DAY_SECONDS):
    """Each event is an item, how many days ago, and perhaps a strength."""
    rows = [(user, *event, 1)[:4] for user, events in enumerate(histories) for event in events]
    users, items, days_ago, strengths = map(np.array, zip(*rows, strict=True))
    events = Events.plain((len(histories), ITEMS), users, items, times(days_ago), strengths > 0)
    events = replace(events, strengths=strengths.astype(np.float32))
    likes = matrix([dict.fromkeys(event[0] for event in each) for each in histories], ITEMS)
    return TrainingData(
        likes, likes, forecasting=True, load_events=lambda: events, counts_repeats=True
    )


def in_order(*items):
    return [(item, len(items) - place) for place, item in enumerate(items)]


def wanting(data, *targets):
    """The first users' next items, and only the top of a list counts."""
    targets = matrix([[item] for item in targets] + [[]] * (data.users - len(targets)), ITEMS)
    nothing = SparseMatrix.empty((data.users, ITEMS), data.device)
    return Evaluator(targets, nothing, torch.ones(ITEMS, dtype=torch.bool), ("recall", 1))


@torch.no_grad()
def top(model, count, user=0, basket=None):
    if basket is None:
        scores = model.scorer()(torch.tensor([user]))
    else:
        scores = model.basket_scorer()(matrix([basket], ITEMS))
    return scores[0].topk(count).indices.tolist()


FAD_AND_CLASSIC = [[(1, 300), (1, 290), (1, 280), (2, 0)], [(1, 300)]]


def test_a_sale_counts_half_after_a_half_life():
    data = shop([(1, 20), (2, 10), (3, 0)])
    sales = built("recent_bestsellers", data, sales_half_life_days=10).sales()
    assert sales[:4].tolist() == [0, 0.25, 0.5, 1]


@pytest.mark.parametrize("name", ["recent_bestsellers", "most_ordered"])
@pytest.mark.parametrize("wanted", [1, 2])
def test_validation_chooses_the_half_life_and_a_refit_keeps_it(name, wanted):
    data = shop(*FAD_AND_CLASSIC)
    model, again = built(name, data), built(name, data)
    trainer.train(model, wanting(data, wanted), seed=0)
    trainer.refit(again, model.state_dict(), 0, seed=0)
    assert top(model, 1) == top(again, 1) == [wanted]


def test_a_hyperparameter_that_is_set_is_not_chosen():
    data = shop(*FAD_AND_CLASSIC)
    model = built("recent_bestsellers", data, sales_half_life_days=3)
    trainer.train(model, wanting(data, 1), seed=0)
    assert top(model, 1) == [2]


@pytest.mark.parametrize(
    "times", [lambda days: days * math.nan, lambda days: 1000.0 - days], ids=["none", "places"]
)
def test_without_real_times_all_sales_count_alike(times):
    model = built("recent_bestsellers", shop(*FAD_AND_CLASSIC, times=times))
    assert model.sales()[:3].tolist() == [0, 1, 0.25]


def test_most_ordered_counts_orders_and_then_lists_the_best_sellers():
    lines = [(5, 9), (5, 8), (6, 7), (6, 7), (6, 7), (7, 6, VIEW), (7, 5, VIEW), (8, 4, RETURN)]
    model = built("most_ordered", shop(lines, [(9, 1), (9, 0), (4, 0)]))
    assert top(model, 5) == [5, 6, 7, 9, 4]
    assert top(model, 3, basket=[7, 4]) == [4, 7, 9], "sales break a tie"


def test_a_long_forgotten_order_still_beats_a_best_seller():
    data = shop([(5, 5000), (6, 0)], [(9, 1), (9, 0)])
    assert top(built("most_ordered", data, half_life_days=1), 3) == [6, 5, 9]


def test_shrinkage_prefers_the_neighbour_with_more_users_behind_it():
    # With item 0, item 1 has a cosine of 1 ÷ √5, and item 2 of 4 ÷ √100.
    data = shop(in_order(0, 1), *[in_order(0, 2)] * 4, *[in_order(2)] * 16)
    assert top(built("item_knn", data, shrinkage=0), 3, basket=[0]) == [0, 1, 2]
    assert top(built("item_knn", data, shrinkage=10), 3, basket=[0]) == [0, 2, 1]


def test_tifu_weighs_orders_within_groups_and_groups_within_a_history():
    data = shop(in_order(*range(14)))
    model = built("tifu_knn", data, order_decay=0.5, group_decay=0.1)
    expected = [0.1**group * 0.5**order / 14 for group in range(7) for order in range(2)]
    assert model._vectors(model.orders).toarray()[0, 13::-1] == pytest.approx(expected)


def test_tifu_adds_what_the_nearest_user_buys():
    near, far = [(0, 1), (1, 1), (2, 1)], [(0, 1), (3, 1), (4, 1), (5, 1)]
    model = built("tifu_knn", shop(near, far, far), nearest=1)
    assert top(model, 3, basket=[0, 1])[2] == 2


@pytest.mark.parametrize("name", ["session_knn", "item_knn"])
def test_the_latest_click_says_most(name):
    model = built(name, shop(in_order(0, 10), in_order(1, 11)), recency=2)
    assert [item for item in top(model, 4, basket=[0, 1]) if item > 1] == [11, 10]
    assert [item for item in top(model, 4, basket=[1, 0]) if item > 1] == [10, 11]


def test_als_folds_in_a_history_and_trusts_its_recent_orders_more():
    data = shop([(0, 400), (2, 0)], *[[(0, 0), (1, 0)], [(2, 0), (3, 0)]] * 10)
    model = built("als", data, width=2, regulariser=5)
    model.solve()
    assert set(top(model, 2, basket=[0])) == {0, 1}
    assert set(top(model, 2)) == {2, 3}


@pytest.mark.parametrize("name", RIVALS)
def test_an_empty_basket_is_scored(name):
    model = built(name, shop(*FAD_AND_CLASSIC))
    model.solve()
    assert model.basket_scorer()(matrix([[]], ITEMS)).isfinite().all()


@pytest.mark.parametrize("name", RIVALS)
def test_a_score_does_not_depend_on_who_else_is_asked_for(name):
    data, _ = planted(forecasting=True)
    model, users = built(name, data), torch.arange(data.users).repeat(2)
    model.solve()
    torch.testing.assert_close(model.scorer()(users)[-1], model.scorer()(users[-1:])[0])


def test_sasrec_leaves_only_a_users_earlier_likes_out_of_the_softmax():
    model = built("sasrec", shop(in_order(4, 2, 7), in_order(7, 1, 4, 3)))
    entries = torch.tensor([6, 1, 2, 4])

    def rows(items):
        earlier = model._earlier(entries, items)
        return [part.tolist() for part in earlier.columns.split(earlier.lengths.tolist())]

    assert rows(None) == [[7, 1, 4], [4], [4, 2], [7]]
    assert rows(torch.tensor([1, 2, 4])) == [[0, 2], [2], [2, 1], []]


def test_sasrec_always_reads_the_end_of_a_history_and_thins_its_start():
    model = built("sasrec", shop(in_order(0, 1)), window=50, recent_likes=20)
    shares = model.is_read(torch.tensor([[50], [500]]).repeat(1, 2000)).float().mean(1)
    assert shares.tolist() == [1, pytest.approx(0.1, abs=0.03)]


def test_sasrec_refuses_heads_that_do_not_divide_its_width():
    with pytest.raises(ModelError, match="must divide"):
        built("sasrec", shop(in_order(0, 1)), heads=3)
