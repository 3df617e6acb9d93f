"""SHT: Xia et al., "Self-Supervised Hypergraph Transformer for Recommender Systems", KDD 2022.

As in its authors' PyTorch version, the ranking loss is BPR. Attention takes means, not sums, so
that one learning rate suits any size. Shortcut: the solidity loss covers part of a batch.
"""

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import leaky_relu

from winnowrec.models.data import TrainingData
from winnowrec.models.layers import total, xavier
from winnowrec.models.recommenders.baselines.defaults import BaselineConfig
from winnowrec.models.recommenders.pairwise import PairwiseRecommender, Triples

from .hypergraphs import LEAK, HyperedgeMixer

_HEADS = 4


class SHTConfig(BaselineConfig):
    layers: NonNegativeInt = 3
    network_decay: NonNegativeFloat = 30.0
    hyperedges: PositiveInt = 128
    hyper_layers: PositiveInt = 1
    """Rounds of attention from nodes to hyperedges and back."""
    solidity_weight: NonNegativeFloat = 0.01
    """Of the loss by which the hypergraph tells the local graph which likes to trust."""


class _Transformer(nn.Module):
    """Linear attention between one side's nodes and its hyperedges."""

    same_head: Tensor

    def __init__(self, config: SHTConfig) -> None:
        super().__init__()
        width, self.layers = config.width, config.hyper_layers
        self.hyperedges = xavier(config.hyperedges, width)
        self.key, self.value = xavier(width, width), xavier(width, width)
        self.mixer = HyperedgeMixer(config.hyperedges, depth=2)
        self.meta = nn.Linear(width, (width + 1) * width)
        heads = torch.arange(width) * _HEADS // width
        self.register_buffer("same_head", heads == heads.unsqueeze(1), persistent=False)

    def forward(self, local: Tensor) -> Tensor:
        keys, layers = local @ self.key, [local]
        for _ in range(self.layers):
            moments = (keys.T @ layers[-1] / len(keys)) @ self.value
            gathered = self.mixer(self.hyperedges @ (moments * self.same_head))
            layers.append(keys @ ((self.hyperedges.T @ gathered @ self.value) * self.same_head))
        return total(layers)

    def adapted(self, local: Tensor) -> Tensor:
        """The keys, through a layer whose weights the hyperedges generate."""
        generated = self.meta(self.hyperedges.mean(0)).view(-1, local.shape[1])
        return leaky_relu(local @ self.key @ generated[1:] + generated[0], LEAK)


class SHT(PairwiseRecommender[SHTConfig]):
    config_type = SHTConfig
    ablations = {"w/o solidity": {"solidity_weight": 0.0}}

    def __init__(self, config: SHTConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.of_users, self.of_items = _Transformer(config), _Transformer(config)
        self.pair = nn.Linear(2 * config.width, config.width)
        self.label = nn.Linear(config.width, 1, bias=False)

    def embeddings(self) -> Tensor:
        return self._global(*self.sides(self.propagated(self.ids)))

    def loss(self, triples: Triples) -> Tensor:
        users, items = self.sides(self.propagated(self.ids))
        loss = self.ranking_loss(triples, self._global(users, items))
        users = users.index_select(0, triples.users[: triples.sample_size])
        items = items.index_select(0, triples.liked[: triples.sample_size])
        return loss + self.config.solidity_weight * self._solidity_loss(users, items)

    def _global(self, users: Tensor, items: Tensor) -> Tensor:
        return torch.cat([self.of_users(users), self.of_items(items)])

    def _solidity_loss(self, users: Tensor, items: Tensor) -> Tensor:
        """Of two likes, the local scores should prefer the one that the hypergraph does."""
        left, right = self.of_users.adapted(users), self.of_items.adapted(items)
        hidden = leaky_relu(self.pair(torch.cat([left, right], 1)) + left + right, LEAK)
        labels: Tensor = self.label(hidden).squeeze(1).sigmoid()
        scores = (users * items).sum(1)
        return (1 - (scores - scores.roll(1)) * (labels - labels.roll(1))).relu().mean()
