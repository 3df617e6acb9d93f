"""The published baselines: their shortcuts against the dense equations, and what they hold."""

import pytest
import torch
from torch.nn.functional import normalize
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from tests.models.planted import ITEMS, USERS, built, planted
from winnowrec.models.data import Modality, TrainingData
from winnowrec.models.neighbours.nearest_items import nearest_neighbours
from winnowrec.models.ranking import top_items
from winnowrec.models.recommenders.registry import PRESETS
from winnowrec.models.sparse import SparseMatrix

COMPARED = [*PRESETS["jbm_diff_table2"]["leaderboard.models"], "truthsr", "tim4rec"]


def dense_graph(vectors, weighted=True):
    """Each item and its 5 nearest, normalised."""
    cosines = normalize(vectors) @ normalize(vectors).T
    values, places = cosines.topk(6)
    graph = torch.zeros_like(cosines).scatter(1, places, values if weighted else values.sign())
    scale = graph.sum(1).rsqrt()
    return scale.unsqueeze(1) * graph * scale


def test_the_sparse_latent_graph_and_its_gradient_are_the_dense_ones():
    data, _ = planted(("text",))
    graphs = built("lattice", data, raw_share=0.25).graphs
    with torch.no_grad():
        graphs.rewire()
    features, [weights] = data.modalities["text"].vectors, graphs.parameters()
    dense = (0.25 * dense_graph(features) + 0.75 * dense_graph(features @ weights)) @ features
    [sparse] = graphs(features)
    torch.testing.assert_close(sparse, dense)
    gradients = (torch.autograd.grad(each.square().sum(), weights) for each in (sparse, dense))
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


def test_freedoms_item_graph_is_a_tenth_images():
    data, _ = planted()
    text, image = (dense_graph(each.vectors, weighted=False) for each in data.modalities.values())
    identity = torch.eye(ITEMS, device=data.device)
    torch.testing.assert_close(built("freedom", data).item_graph @ identity, text.lerp(image, 0.1))


@torch.no_grad()
def test_diffmms_chain_in_the_hidden_layer_picks_what_the_chain_over_all_items_would():
    data, _ = planted(("text",))
    [model] = built("diffmm", data, links=3).diffusions
    model.step_bias.normal_()
    rows = model.diffusion.reconstruct(
        data.likes.dense(), lambda x, step: model._hidden(x @ model.encoder, step) @ model.decoder.T
    )
    picked = model.generate(data.likes).columns.view(USERS, 3)
    torch.testing.assert_close(rows.gather(1, picked), rows.topk(3).values)


def test_mmssls_players_do_not_train_each_other():
    critic, fake = built("mmssl", planted()[0]).critic.cpu(), torch.rand(4, ITEMS).requires_grad_()
    critic.generator_loss(fake).backward()
    assert fake.grad.any()
    assert all(weights.grad is None for weights in critic.parameters())


class Largest(TorchDispatchMode):
    values = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        tensors = (leaf for leaf in tree_leaves(result) if isinstance(leaf, torch.Tensor))
        sizes = (tensor.numel() for tensor in tensors if tensor.layout == torch.strided)
        self.values = max([self.values, *sizes])
        return result


@pytest.fixture(scope="module")
def square_shop():
    torch.manual_seed(0)
    users, vectors = torch.arange(3000).repeat(2), normalize(torch.randn(3000, 8))
    likes = SparseMatrix.from_entries(users, torch.randperm(6000) % 3000, (3000, 3000))
    content = dict.fromkeys(["text", "image"], Modality(vectors, nearest_neighbours(vectors, 3)))
    seconds = 1e9 + torch.arange(6000).double()
    return TrainingData(likes, likes, content, forecasting=True, like_seconds=seconds)


@pytest.mark.parametrize("name", COMPARED)
def test_nothing_is_as_large_as_a_matrix_of_all_pairs(name, square_shop, monkeypatch):
    monkeypatch.setitem(top_items._BLOCK_SCORES, "cpu", 1)
    with Largest() as largest:
        model = built(name, square_shop, width=8)
        next(model.train().losses()).backward()
        with torch.no_grad():
            model.eval().scorer()(torch.arange(10))
    assert 3000 < largest.values < 3000**2 / 4
