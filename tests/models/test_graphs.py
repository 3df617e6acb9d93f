import pytest
import torch
from torch.nn.functional import normalize

from tests.models.planted import matrix, planted
from winnowrec.models.graphs import (
    bipartite,
    co_like_shares,
    degree_normalised,
    normalised,
    propagate,
    strongest_links,
    thinned,
)
from winnowrec.models.neighbours.nearest_items import nearest_neighbours
from winnowrec.models.ranking import top_items
from winnowrec.models.sparse import SparseMatrix


def test_neighbours_are_exact_across_blocks(monkeypatch):
    monkeypatch.setitem(top_items._BLOCK_SCORES, "cpu", 1)
    torch.manual_seed(0)
    vectors = torch.randn(700, 16) * torch.rand(700, 1)
    expected = (normalize(vectors) @ normalize(vectors).T).fill_diagonal_(-1).topk(5)
    graph = nearest_neighbours(vectors, 5)
    assert torch.equal(graph.columns.view(700, 5), expected.indices)
    torch.testing.assert_close(graph.values.view(700, 5), expected.values)


def test_missing_and_unrelated_items_make_no_edges():
    graph = nearest_neighbours(torch.tensor([[1.0, 0], [0, 0], [2, 0], [0, 1]]), 10)
    assert list(zip(graph.rows.tolist(), graph.columns.tolist(), strict=True)) == [(0, 2), (2, 0)]


def test_an_edge_is_divided_by_the_roots_of_both_its_ends_sums():
    # The rows sum to 4, 9 and 0; an edge to a row with no sum is cut.
    graph = matrix([[1, 2], [0], []], 3).with_values(torch.tensor([3.0, 1, 9]))
    assert normalised(graph).values.tolist() == pytest.approx([3 / 6, 0, 9 / 6])


def test_products_have_the_right_gradients():
    likes = degree_normalised(matrix([[2, 0], [], [1, 2]], 4))
    items, nodes = (torch.randn(n, 2, dtype=torch.double, requires_grad=True) for n in (4, 7))
    torch.testing.assert_close(likes @ items, likes.dense().double() @ items)
    assert torch.autograd.gradcheck(likes.__matmul__, items)
    assert torch.autograd.gradcheck(lambda table: propagate(bipartite(likes), table, 3), nodes)


def test_picking_sums_a_bfloat16_gradient_without_stalling():
    table = torch.ones(1, 1, dtype=torch.bfloat16, requires_grad=True)
    (SparseMatrix.picking(torch.zeros(1024, dtype=torch.long), 1) @ table).sum().backward()
    assert table.grad.item() == 1024


def test_a_modality_of_noise_gets_almost_no_share():
    data, _ = planted(useless=("image",))
    shares = co_like_shares(data.likes, [m.neighbours for m in data.modalities.values()])
    assert shares == pytest.approx([1, 0], abs=0.05)


def test_thinning_keeps_an_exact_share_and_the_heavier_likes_more_often():
    torch.manual_seed(0)
    likes = matrix([[0, 1]] * 2000, 2)
    graph = thinned(likes, 0.8, torch.tensor([1.0, 9.0]).repeat(2000))
    light, heavy = graph.lengths[2000:].tolist()
    assert (light + heavy, 6 < heavy / light < 11) == (800, True)
    degrees = graph.lengths[graph.rows] * graph.lengths[graph.columns]
    torch.testing.assert_close(graph.values, degrees.float().rsqrt())


def test_strongest_links_are_each_users_largest_products():
    links = strongest_links(torch.tensor([[1.0], [-1.0]]), torch.tensor([[0.0], [2.0], [1.0]]), 2)
    assert links.dense().tolist() == [[0, 1, 1], [1, 0, 1]]
