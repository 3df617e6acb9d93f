import pytest
import torch
from torch.nn.functional import normalize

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
    vectors = torch.randn(4000, 16, generator=torch.Generator().manual_seed(0))
    graph, recall = approximate_neighbours(vectors, 10)
    found = graph.has(torch.arange(4000).unsqueeze(1), by_brute_force(vectors, 10).indices)
    assert 0.95 <= found.float().mean() < 1
    assert recall == pytest.approx(found.float().mean().item(), abs=0.01)
    assert not (graph.rows == graph.columns).any()
