import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from winnowrec.models.ranking import bounds
from winnowrec.models.ranking.top_items import DotProducts, top_k
from winnowrec.models.sparse import SparseMatrix

ROWS, WIDTH = torch.arange(40), 48


@pytest.fixture(autouse=True, scope="module")
def _at_any_size():
    with pytest.MonkeyPatch.context() as patch:
        for name in ("_LEAST_ROWS", "_LEAST_ITEMS", "_LEAST_WIDTH"):
            patch.setattr(bounds, name, 0)
        yield


def scores(items, falling=0.7):
    """The columns' spread falls in a basis of their own. The first user has no history."""
    mixing = falling ** torch.arange(WIDTH).unsqueeze(1) * torch.randn(WIDTH, WIDTH)
    users, vectors = (torch.randn(count, WIDTH) @ mixing for count in (len(ROWS), items))
    users[0] = 0
    return DotProducts(users.__getitem__, vectors, torch.randn(items).round(), may_round=False)


def bounded(score, k):
    return bounds.bounded_if_quicker(score.queries, ROWS, score.items, score.bias, k)


@given(st.integers(20_000, 20_031), st.integers(1, 20), st.sampled_from([0.0005, 0.5, 1]))
def test_the_top_is_that_of_all_scores(items, k, allowed_share):
    torch.manual_seed(items)
    score, allowed = scores(items), torch.rand(items) < allowed_share
    best = score(ROWS).topk(5).indices.flatten()
    masked = SparseMatrix.from_entries(ROWS.repeat_interleave(5), best, (len(ROWS), items))
    assert bounded(score, k)
    (columns, values), (_, expected) = (
        top_k(way, ROWS, k, masked, allowed) for way in (score, lambda rows: score(rows))
    )
    listed = columns >= 0
    torch.testing.assert_close(values, expected, atol=1e-3, rtol=0)
    torch.testing.assert_close(
        score(ROWS).gather(1, columns.clamp(min=0))[listed], values[listed], atol=1e-3, rtol=0
    )
    assert all(len(set(row[row >= 0].tolist())) == (row >= 0).sum() for row in columns)


def test_it_is_not_used_where_every_column_matters_or_a_model_has_diverged():
    torch.manual_seed(0)
    many = torch.randn(5000, WIDTH)
    assert not bounds.bounded_if_quicker(
        many.__getitem__, torch.arange(5000), many.flip(1), many[:, 0], 20
    )
    (diverged := scores(20_000)).items[7] = torch.nan
    assert not bounded(diverged, 20)


def test_a_query_that_is_not_a_number_shows_in_its_scores():
    torch.manual_seed(0)
    score = scores(20_000)
    queries = score.queries(ROWS).index_fill(0, ROWS[3], torch.nan)
    values, _ = bounded(score, 5).largest(queries, 5, lambda scores: scores)
    assert values.isnan().any(1).nonzero().tolist() == [[3]]
