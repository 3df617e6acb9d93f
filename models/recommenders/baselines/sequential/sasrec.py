"""SASRec: Kang and McAuley, "Self-Attentive Sequential Recommendation", ICDM 2018.

It is trained with a softmax over all items, in place of the paper's one negative.
"""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from winnowrec.models.data import TrainingData
from winnowrec.models.layers import Dropout
from winnowrec.models.losses import softmax_loss
from winnowrec.models.ranking.top_items import DotProducts
from winnowrec.models.recommenders.base import BasketRecommender, BasketScorer
from winnowrec.models.recommenders.sequential import SequentialConfig, SequentialRecommender
from winnowrec.models.sparse import SparseMatrix


class SASRecConfig(SequentialConfig):
    layers: PositiveInt = 2
    heads: PositiveInt = 2


class _Block(nn.Module):
    def __init__(self, config: SASRecConfig) -> None:
        super().__init__()
        width, self.heads = config.width, config.heads
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width, bias=False))
        self.join, self.dropout = nn.Linear(width, width), Dropout(config.dropout)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width)
        )

    def forward(self, hidden: Tensor) -> Tensor:
        parts = self.project(hidden).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        attended = scaled_dot_product_attention(*parts, is_causal=True)
        hidden = hidden + self.dropout(self.join(attended.transpose(1, 2).flatten(2)))
        hidden = hidden + self.dropout(self.feed_forward(hidden))
        return hidden


class SASRec(SequentialRecommender[SASRecConfig], BasketRecommender[SASRecConfig]):
    config_type = SASRecConfig

    def __init__(self, config: SASRecConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.state_width = width = config.width
        self.ids = nn.Embedding(data.items, width)
        nn.init.normal_(self.ids.weight, std=0.02)
        self.places = nn.Parameter(0.02 * torch.randn(config.window, width))
        self.bias = nn.Parameter(torch.zeros(data.items))
        blocks = (_Block(config) for _ in range(config.layers))
        self.network = nn.Sequential(
            nn.LayerNorm(width), Dropout(config.dropout), *blocks, nn.LayerNorm(width)
        )

    def states(self, items: Tensor, entries: Tensor) -> Tensor:
        states: Tensor = self.network(self.ids(items) + self.places[: items.shape[1]])
        return states

    def loss(self, states: Tensor, following: Tensor) -> Tensor:
        wanted = SparseMatrix.picking(following, self.data.items)
        unmasked = SparseMatrix.empty((len(states), self.data.items), self.data.device)
        return softmax_loss(states, self.ids.weight, self.bias, wanted, unmasked)

    def basket_scorer(self) -> BasketScorer:
        def queries(baskets: SparseMatrix) -> Tensor:
            return self.latest_states(baskets, torch.arange(len(baskets), device=self.data.device))

        return DotProducts(queries, self.ids.weight, self.bias)
