"""The rankings behind the kinds of list, against dense scores."""

import pytest
import torch

from winnowrec.models.data import Modality, TrainingData
from winnowrec.models.ranking.kinds import Families, new_and_again, ranked
from winnowrec.models.ranking.list_builder import ListBuilder
from winnowrec.models.ranking.top_items import DotProducts
from winnowrec.models.recommenders.base import BasketRecommender
from winnowrec.models.settings import Settings
from winnowrec.models.sparse import SparseMatrix


def matrix(rows, width):
    cells = torch.tensor([(n, item) for n, row in enumerate(rows) for item in row]).long()
    return SparseMatrix.from_entries(*cells.view(-1, 2).T, (len(rows), width))


def lists(found):
    return [row.tolist() for row in found.columns.split(found.lengths.tolist())]


@pytest.mark.parametrize("as_dot_products", [False, True])
def test_new_and_again_are_the_best_on_either_side_and_score_a_user_once(as_dot_products):
    torch.manual_seed(0)
    users, items, asked = torch.randn(600, 4), torch.randn(20_000, 4), []
    dots = DotProducts(users.__getitem__, items, torch.randn(20_000), may_round=False)
    own = [torch.randperm(30)[: user % 9].tolist() for user in range(600)]
    masked, had = matrix(own, 20_000), matrix([row[1:] for row in own], 20_000)
    allowed = torch.arange(20_000) % 7 > 0

    def counted(rows):
        asked.extend(rows.tolist())
        return dots(rows)

    new, again = new_and_again(dots if as_dot_products else counted, 3, masked, had, allowed)
    scores = dots(torch.arange(600))
    for found, among in ((new, masked.dense() == 0), (again, had.dense() > 0)):
        best = scores.masked_fill(~(among & allowed), -torch.inf).topk(3)
        assert found.columns.equal(best.indices[best.values.isfinite()])
        assert torch.allclose(found.values, best.values[best.values.isfinite()], atol=1e-4)
    assert as_dot_products or asked == list(range(600))


def test_a_family_gives_its_best_allowed_item_and_none_to_its_own_basket():
    families = Families(torch.tensor([0, 0, 0, 1, 1, 1, -1, -1]))
    scores = torch.tensor([9.0, 8, 7, 5, 5, 5, 2, 1])
    baskets, allowed = matrix([[6], [0], [3, 2]], 8), torch.arange(8) > 0
    score = families.varied(lambda block: scores.repeat(len(block), 1), baskets, allowed)
    assert lists(ranked(score, 8, baskets, allowed)) == [[1, 5, 7], [5, 6, 7], [6, 7]]


class Slow(BasketRecommender):
    """A teapot, its cups, and another teapot."""

    def basket_scorer(self):
        return lambda baskets: pytest.fail("The slow ranker ran.")

    def likeness_scorer(self):
        learned = torch.tensor([[9.0, 0], [9, 0], [0, 9]])
        return DotProducts(lambda baskets: baskets @ learned, learned, torch.zeros(3))


@pytest.mark.parametrize(("has_content", "nearest"), [(True, [2, 1]), (False, [1, 2])])
def test_content_outweighs_being_bought_together_and_no_slow_ranker_runs(has_content, nearest):
    likes, teapot = matrix([[0, 1], [2]], 3), matrix([[0]], 3)
    text = Modality(torch.tensor([[1.0, 0], [0, 1], [1, 0]]), likes)
    builder = ListBuilder(
        Slow(Settings(), TrainingData(likes, likes, {"text": text} if has_content else {}))
    )
    found = ranked(builder.likeness(teapot.columns), 2, teapot, torch.ones(3, dtype=torch.bool))
    assert lists(found) == [nearest]
    assert builder.causes(teapot.columns, torch.tensor([1, 2]), 3) == [[0], []]
