from dataclasses import replace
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
        "mrr": (1 + 1 / 3) / 2,
        "precision": 0.5,
        "coverage": 1,
    }
    at_1 = dict.fromkeys(at_3, 0.5) | {"recall": 0.25, "coverage": 0.4}
    for k, expected in ((1, at_1), (3, at_3), (10, at_3 | {"precision": 0.15})):
        assert {name: metrics[name, k] for name in expected} == pytest.approx(expected)


# The first user has a target of each sort, the second a repeat, and the third a new item.
REPEATING = Evaluator(
    targets=matrix([[2, 3], [4], [1]], 6),
    seen=matrix([[], [0], []], 6),
    catalogue=EVALUATOR.catalogue,
    earlier=matrix([[0, 2], [4], [0]], 6),
)


def test_repeats_and_new_items_are_ranked_apart_and_averaged_over_those_who_have_them():
    rankings = REPEATING.rank_parts(in_order, 3)
    assert {part: ranking.items.tolist() for part, ranking in rankings.items()} == {
        "all": [[0, 1, 2], [1, 2, 3], [0, 1, 2]],
        "again": [[0, 2, -1], [4, -1, -1], [0, -1, -1]],
        "new": [[1, 3, 4], [1, 2, 3], [1, 2, 3]],
    }
    metrics, second = REPEATING.metrics_of_parts(rankings, [1, 3]), (1 / log2(3) + 1) / 2
    assert metrics["recall", 3] == pytest.approx((0.5 + 0 + 1) / 3)
    for part in ("again", "new"):
        found = [metrics[f"{name}_{part}", k] for k in (1, 3) for name in ("recall", "ndcg")]
        assert found == pytest.approx([0.5, 0.5, 1, second])


def test_a_part_with_no_target_has_no_metric():
    def names(evaluator):
        metrics = evaluator.metrics_of_parts(evaluator.rank_parts(in_order, 3), [3])
        return {name for name, _ in metrics if name.startswith("recall")}

    assert names(EVALUATOR) == {"recall"}
    assert names(replace(REPEATING, earlier=matrix([[0], [1], []], 6))) == {"recall", "recall_new"}


def test_each_user_is_scored_once_for_all_three_rankings():
    torch.manual_seed(0)
    users, items, asked = 600, 20_000, []
    targets, earlier = (matrix(torch.randint(items, (users, 1)).tolist(), items) for _ in "ab")
    nothing, catalogue = matrix([[]] * users, items), torch.ones(items, dtype=torch.bool)
    evaluator, scores = Evaluator(targets, nothing, catalogue), torch.randn(users, items)

    def score(block):
        asked.append(block)
        return scores[block]

    rankings = replace(evaluator, earlier=earlier).rank_parts(score, 5)
    assert (len(asked), torch.cat(asked).tolist()) == (3, list(range(users)))
    assert torch.equal(rankings["all"].items, evaluator.rank(score, 5).items)
    assert torch.equal(rankings["new"].items, replace(evaluator, seen=earlier).rank(score, 5).items)
    assert torch.equal(rankings["again"].items[:, 0], earlier.columns)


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
