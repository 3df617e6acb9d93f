import pytest
import torch
from torch.nn.functional import normalize

from winnowrec.models.neighbours import twins
from winnowrec.models.neighbours.nearest_items import approximate_neighbours, nearest_neighbours


def by_brute_force(vectors, k):
    return (normalize(vectors) @ normalize(vectors).T).fill_diagonal_(-1).topk(k)


@pytest.mark.parametrize("count", [512, 1300])
def test_strips_give_what_the_whole_matrix_does(count):
    vectors = torch.randn(count, 8, generator=torch.Generator().manual_seed(0))
    graph, (cosines, columns) = nearest_neighbours(vectors, 7), by_brute_force(vectors, 7)
    assert graph.columns.tolist() == columns.flatten().tolist()
    torch.testing.assert_close(graph.values, cosines.flatten())


def test_multi_hot_rows_get_the_same_cosines_by_their_own_quicker_way():
    random = torch.Generator().manual_seed(0)
    vectors = (torch.rand(1300, 400, generator=random) < 0.005).float()
    graph, (cosines, _) = nearest_neighbours(vectors, 7), by_brute_force(vectors, 7)
    assert graph.lengths.tolist() == (cosines > 0).sum(1).tolist()
    torch.testing.assert_close(graph.values, cosines[cosines > 0])
    pairs = normalize(vectors)[graph.rows] * normalize(vectors)[graph.columns]
    torch.testing.assert_close(pairs.sum(1), graph.values)


def test_the_index_finds_nearly_all_edges_and_says_truly_how_many():
    vectors = torch.randn(12_000, 10, generator=torch.Generator().manual_seed(0))
    (graph, recall), some = approximate_neighbours(vectors, 10), torch.arange(1, 12_000, 3)
    exact = nearest_neighbours(vectors, 10).take(some).columns.view(-1, 10)
    found = graph.has(some.unsqueeze(1), exact).float().mean().item()
    assert 0.95 <= found < 1
    assert recall == pytest.approx(found, abs=0.015)
    assert not (graph.rows == graph.columns).any()


def test_where_no_index_would_help_the_graph_is_exact():
    vectors = torch.randn(3000, 64, generator=torch.Generator().manual_seed(0))
    graph, recall = approximate_neighbours(vectors, 10)
    assert recall is None
    assert graph.columns.tolist() == by_brute_force(vectors, 10).indices.flatten().tolist()


@pytest.mark.parametrize("k", [3, 12])
def test_twins_get_the_cosines_of_a_search_among_all_items(k, monkeypatch):
    monkeypatch.setattr(twins, "_LEAST_ITEMS", 1)
    random = torch.Generator().manual_seed(0)
    vectors = torch.randn(60, 5, generator=random)[
        (60 * torch.rand(400, generator=random) ** 3).long()
    ]
    found = twins.Twins.among(vectors)
    graph = found.neighbours(nearest_neighbours(vectors[found.firsts], k), k)
    torch.testing.assert_close(graph.values, by_brute_force(vectors, k).values.flatten())
    pairs = normalize(vectors)[graph.rows] * normalize(vectors)[graph.columns]
    torch.testing.assert_close(pairs.sum(1), graph.values)
    assert graph.dense().fill_diagonal_(0).count_nonzero() == 400 * k
    assert twins.Twins.among(torch.randn(400, 5, generator=random)) is None
