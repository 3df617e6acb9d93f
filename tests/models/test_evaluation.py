from math import log2

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.models.planted import matrix
from winnowrec.models.errors import DivergedError
from winnowrec.models.evaluation import Evaluator
from winnowrec.models.ranking.top_items import DotProducts, largest, top_k

# Item 5 is in no split; the last user has nothing held out.
EVALUATOR = Evaluator(
    targets=matrix([[1, 3], [4], []], 6),
    seen=matrix([[0], [1, 2], [0]], 6),
    catalogue=torch.tensor([True] * 5 + [False]),
)


def in_order(users):
    return torch.tensor([5.0, 4, 3, 2, 1, 9]).repeat(len(users), 1)


def test_masks_training_items_and_items_in_no_split_and_pads_a_short_list():
    assert EVALUATOR.rank(in_order, 5).items.tolist() == [[1, 2, 3, 4, -1], [0, 3, 4, -1, -1]]


def test_metrics_match_values_worked_out_by_hand():
    metrics = EVALUATOR.metrics(EVALUATOR.rank(in_order, 10), [1, 3, 10])
    at_3 = {
        "recall": 1,
        "ndcg": (1.5 / (1 + 1 / log2(3)) + 0.5) / 2,
        "hit_rate": 1,
        "map": ((1 + 2 / 3) / 2 + 1 / 3) / 2,
        "precision": 0.5,
        "coverage": 1,
    }
    at_1 = dict.fromkeys(at_3, 0.5) | {"recall": 0.25, "coverage": 0.4}
    for k, expected in ((1, at_1), (3, at_3), (10, at_3 | {"precision": 0.15})):
        assert {name: metrics[name, k] for name in expected} == pytest.approx(expected)


def test_a_sample_is_of_evenly_spaced_users_with_all_their_targets():
    targets = matrix([[1, 3] if user % 2 else [] for user in range(20)], 6)
    whole = Evaluator(targets, matrix([[0]] * 20, 6), torch.ones(6, dtype=torch.bool))
    sample = whole.sampled(5)
    assert (sample.users.tolist(), sample.targets.lengths.sum()) == ([1, 5, 9, 13, 17], 10)
    assert whole.sampled(10) is whole


def test_scores_that_are_not_numbers_are_an_error():
    with pytest.raises(DivergedError):
        EVALUATOR.rank(lambda users: in_order(users) * torch.nan, 3)


@given(st.integers(1, 3000), st.integers(1, 30), st.booleans())
def test_largest_equals_topk(width, k, tied):
    torch.manual_seed(width)
    scores = torch.randn(5, width).round(decimals=1 if tied else 6)
    values, columns = largest(scores, min(k, width))
    assert torch.equal(values, scores.topk(min(k, width)).values)
    assert torch.equal(scores.gather(1, columns), values)
    assert all(len(set(row)) == len(row) for row in columns.tolist())


@pytest.mark.parametrize("items", [10, 3000])
def test_the_shortlist_gives_the_full_precision_ranking(items, precision):
    torch.manual_seed(0)
    users, rows = torch.randn(300, 64), torch.arange(300)
    score = DotProducts(lambda rows: users[rows], torch.randn(items, 64), torch.randn(items))
    masked, allowed = matrix([[row % items] for row in range(300)], items), torch.rand(items) < 0.9
    quick, plain = (top_k(s, rows, 20, masked, allowed) for s in (score, lambda rows: score(rows)))
    assert torch.equal(quick[0], plain[0])
    torch.testing.assert_close(quick[1], plain[1])


@given(st.integers(0, 1000), st.sampled_from(["recall", "ndcg"]), st.sampled_from([0, 1, 5]))
def test_skipping_hopeless_users_changes_no_measure(seed, metric, popularity_weight):
    torch.manual_seed(seed)
    drawn = torch.multinomial((torch.arange(900.0) + 5).reciprocal().expand(60, -1), 30)
    seen, targets = (matrix(part.tolist(), 900) for part in drawn.split(28, 1))
    evaluator = Evaluator(targets, seen, torch.rand(900) < 0.9, (metric, 20))
    users, bias = torch.randn(60, 4), popularity_weight * seen.column_counts.log1p()
    score = DotProducts(users.__getitem__, torch.randn(900, 4), bias, may_round=False)
    assert evaluator.measure(score) == evaluator.measure(score, evaluator.rank(score, 20))
    assert len(evaluator._hopeful(score, 20)) < 60
