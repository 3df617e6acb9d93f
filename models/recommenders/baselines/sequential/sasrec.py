"""SASRec: Kang and McAuley, "Self-Attentive Sequential Recommendation", ICDM 2018.

It is trained with a softmax over all items, in place of the paper's one negative.
So that it needs fewer epochs, attention falls off with distance where the paper learns a vector for
each place, scores start from popularity, and the softmax leaves out what will be masked.
"""

import math
from dataclasses import replace

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from winnowrec.models.data import TrainingData
from winnowrec.models.errors import ModelError
from winnowrec.models.layers import Dropout
from winnowrec.models.losses import softmax_loss
from winnowrec.models.ranking.top_items import DotProducts
from winnowrec.models.recommenders.base import BasketRecommender, BasketScorer
from winnowrec.models.recommenders.sequential import SequentialConfig, SequentialRecommender
from winnowrec.models.settings import Fraction
from winnowrec.models.sparse import SparseMatrix

_LONG_HISTORY = 30


class SASRecConfig(SequentialConfig):
    layers: PositiveInt = 2
    heads: PositiveInt = 2
    """Of attention; they must divide `width`."""
    recency: NonNegativeFloat = 1.5
    """The most short-sighted head starts by weighing the n-th latest like 1 ÷ n to this power."""
    popularity_weight: float = 0.5
    """An item's bias starts at this times log(1 + its likes)."""
    full_softmax_items: PositiveInt = 20_000
    """Above this many items, a step weighs only its own targets and some drawn items."""
    sampled_items: PositiveInt = 512
    recent_likes: PositiveInt = 100
    """An epoch reads a window that starts n likes from the end with a chance of this ÷ n."""
    dropout: Fraction | None = None  # type: ignore[assignment]
    """By default 0.5, or 0.1 where the mean history has 30 likes or more."""
    batch_size: PositiveInt = 512
    learning_rate: PositiveFloat = 0.005
    rate_decay: NonNegativeFloat = 0.5
    weight_decay: NonNegativeFloat = 0.2
    patience: PositiveInt = 3


class _Block(nn.Module):
    def __init__(self, config: SASRecConfig, dropout: float) -> None:
        super().__init__()
        width, self.heads = config.width, config.heads
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width, bias=False))
        self.join, self.dropout = nn.Linear(width, width), Dropout(dropout)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width)
        )

    def forward(self, hidden: Tensor, nearness: Tensor) -> Tensor:
        parts = self.project(hidden).unflatten(2, (3, self.heads, -1)).unbind(2)
        queries, keys, values = (part.transpose(1, 2) for part in parts)
        attended = scaled_dot_product_attention(queries, keys, values, nearness)
        hidden = hidden + self.dropout(self.join(attended.transpose(1, 2).flatten(2)))
        return torch.add(hidden, self.dropout(self.feed_forward(hidden)))


class SASRec(SequentialRecommender[SASRecConfig], BasketRecommender[SASRecConfig]):
    config_type = SASRecConfig

    def __init__(self, config: SASRecConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        if config.width % config.heads:
            raise ModelError(
                f"sasrec's heads, {config.heads}, must divide its width, {config.width}."
            )
        dropout = config.dropout
        if dropout is None:
            dropout = 0.1 if len(data.likes.columns) >= _LONG_HISTORY * data.users else 0.5
        self.state_width = width = config.width
        self.ids = nn.Embedding(data.items, width)
        nn.init.normal_(self.ids.weight, std=0.02)
        self.bias = nn.Parameter(torch.zeros(data.items))
        self.prior = data.likes.column_counts.log1p() * config.popularity_weight
        self.enter = nn.Sequential(nn.LayerNorm(width), Dropout(dropout))
        self.blocks = nn.ModuleList(_Block(config, dropout) for _ in range(config.layers))
        self.leave = nn.LayerNorm(width)
        self.entries = data.likes.with_values(
            torch.arange(len(data.likes.columns), device=data.device)
        )
        self.nearness = _nearness(config).to(data.device)

    def states(self, items: Tensor, entries: Tensor) -> Tensor:
        hidden, places = self.enter(self.ids(items)), items.shape[1]
        for block in self.blocks:
            hidden = block(hidden, self.nearness[..., :places, :places].contiguous())
        states: Tensor = self.leave(hidden)
        return states

    def is_read(self, ahead: Tensor) -> Tensor:
        """A history's end is most like what is asked for, so earlier windows are thinned."""
        config = self.config
        latest = max(config.recent_likes, config.window)
        return torch.rand_like(ahead, dtype=torch.float) * ahead < latest

    def loss_at(self, states: Tensor, entries: Tensor) -> Tensor:
        return self.loss(states, self.data.likes.columns[entries], entries)

    def loss(self, states: Tensor, following: Tensor, entries: Tensor | None = None) -> Tensor:
        """With the targets' `entries`, what their users liked before them is left out."""
        vectors, bias, items = self.ids.weight, self.bias + self.prior, None
        if self.data.items > self.config.full_softmax_items:
            items, chances = self._sample(following)
            vectors, bias = vectors.index_select(0, items), bias[items] - chances.log()
            following = torch.searchsorted(items, following)
        wanted = SparseMatrix.picking(following, len(bias))
        masked = (
            wanted.keep(wanted.values < 0) if entries is None else self._earlier(entries, items)
        )
        return softmax_loss(states, vectors, bias, wanted, masked)

    def basket_scorer(self) -> BasketScorer:
        def queries(baskets: SparseMatrix) -> Tensor:
            return self.latest_states(baskets, torch.arange(len(baskets), device=self.data.device))

        return DotProducts(queries, self.ids.weight, self.bias + self.prior)

    def _earlier(self, entries: Tensor, items: Tensor | None) -> SparseMatrix:
        """For each entry, its user's likes before it: all, or those `within` these items."""
        users, owners = self.data.likes.rows[entries].unique(return_inverse=True)
        likes = self.entries.take(users)
        likes = likes if items is None else likes.within(items)
        # Every other row of this runs from a history's start up to one of the entries.
        edges = torch.stack([likes.offsets[owners], torch.searchsorted(likes.values, entries)], 1)
        rows = torch.arange(0, edges.numel(), 2, device=edges.device)
        return replace(likes, offsets=edges.flatten()).take(rows)

    def _sample(self, following: Tensor) -> tuple[Tensor, Tensor]:
        """The step's targets and some drawn items, ascending; and each one's chance to be there."""
        data, count = self.data, self.config.sampled_items
        drawn = torch.randint(data.items, (count,), device=data.device)
        items = torch.cat([following, drawn]).unique()
        shares = data.likes.column_counts[items] / len(data.likes.columns)
        return items, -torch.expm1(-len(following) * shares - count / data.items)


def _nearness(config: SASRecConfig) -> Tensor:
    """1 × heads × places × places: what attention adds for distance, and -inf for the future."""
    places = torch.arange(config.window)
    distances = places.unsqueeze(1) - places
    powers = torch.arange(1, config.heads + 1).view(1, -1, 1, 1) * config.recency / config.heads
    return (-powers * distances.log1p()).masked_fill(distances < 0, -math.inf)
