import torch

from tests.models.planted import matrix
from winnowrec.models.edges import Edges

# Unsorted rows, an empty one, and a column without an edge.
CELLS = matrix([[3, 0], [], [1, 3, 0]], 4)


def test_attention_and_its_gradients_are_those_of_the_masked_dense_product():
    torch.manual_seed(0)
    inputs = [torch.randn(rows, 5, requires_grad=True) for rows in (3, 4, 4)]
    left, right, values = inputs
    edges, chances = Edges(CELLS), (left @ right.T).exp() * CELLS.dense()
    dense = chances / chances.sum(1, keepdim=True).clamp(min=1e-9) @ values
    sparse = edges.spread(edges.attention(left, right), values)
    torch.testing.assert_close(sparse, dense)
    torch.testing.assert_close(
        *(torch.autograd.grad(result.square().sum(), inputs) for result in (sparse, dense))
    )
