"""winnow: a history denoiser over content-smoothed item vectors, with no per-user parameters.

Each step hides part of every history and predicts it from the rest. docs/models.md has the whole.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import ClassVar

import numpy as np
import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import dropout, embedding, normalize

from winnowrec.models.data import TrainingData
from winnowrec.models.evaluation import Evaluator
from winnowrec.models.graphs import co_like_shares, normalised, rank_weighted
from winnowrec.models.losses import softmax_loss
from winnowrec.models.ranking.top_items import DotProducts
from winnowrec.models.settings import Fraction, Range
from winnowrec.models.sparse import SparseMatrix
from winnowrec.models.training.row_adamw import RowAdamW

from .base import BasketScorer, GradientRecommender, SearchableRecommender, Taste, TrainingConfig

_STEPS_AN_EPOCH = 20
_LARGEST_BATCH = 2048
# A sampled step touches most of a large table, so it pays to take fewer and larger ones.
_GROUPED_BATCH, _GROUP_USERS, _GROUP_SHARE_OF_DRAWS = 16_384, 256, 0.4
_INITIAL_DEVIATION = 0.005
_CALIBRATION_USERS = 256
# Steadier than Recall@20 on the new items of a few hundred users.
_DEEP = ("ndcg", 100)


class WinnowConfig(TrainingConfig):
    patience: PositiveInt = 3
    learning_rate: PositiveFloat = 0.015
    rate_decay: NonNegativeFloat = 0.5
    weight_decay: NonNegativeFloat = 0.3
    averaging: Fraction = 0.6
    width: PositiveInt = 256
    """The length of an item's learned vector."""
    batch_size: PositiveInt | None = None
    """Users in a step; by default a twentieth, and at most 2,048 or, in groups, 16,384."""
    hidden_share: Fraction = 0.4
    """The share of each history that a step hides and predicts."""
    dropout: Fraction = 0.35
    sharpness: PositiveFloat = 2.0
    """The length of a user's vector: the inverse temperature of the softmax."""
    smoothing: NonNegativeFloat = 1.0
    """The weight of an item's content neighbours, beside 1 for the item itself."""
    rank_decay: NonNegativeFloat = 0.5
    """A neighbour's weight is its cosine over its rank to this power."""
    content_weight: NonNegativeFloat = 1.0
    """The weight in the score of the cosine between a history's content and an item's."""
    recency: NonNegativeFloat = 0.75
    """Under a split by time, the n-th latest item of a history weighs n to the minus this."""
    ahead: NonNegativeFloat = 5.0
    """Under a split by time, a history of n hides what came next with a chance of this over n.

    Otherwise it hides a random part, which teaches more where histories are long.
    """
    full_softmax_items: PositiveInt = 5000
    """With more liked items than this, the softmax is over a sample."""
    sampled_items: PositiveInt = 2048
    """Items drawn uniformly for a sampled softmax, beside the batch's own."""
    grouped_users: NonNegativeInt = 40_960
    """With more users than this, each 256 of a batch have a smaller sample of their own."""
    popularity_weight: float = 0.8
    """An item's bias starts at this times log(1 + its likes)."""


class Winnow(GradientRecommender[WinnowConfig], SearchableRecommender[WinnowConfig]):
    config_type = WinnowConfig
    reads_content = True
    item_weights: ClassVar[tuple[str, ...]] = ("table", "bias")
    ablations = {"w/o smoothing": {"smoothing": 0}, "w/o content cosine": {"content_weight": 0}}
    grid = {
        "neighbours": (5, 10, 20),
        "width": (64, 128, 256, 512),
        "hidden_share": (0.2, 0.4, 0.6),
        "smoothing": (0.5, 1, 2),
    }
    space = {
        **GradientRecommender.space,
        "hidden_share": Range(low=0.1, high=0.7),
        "dropout": Range(low=0.0, high=0.6),
        "sharpness": Range(low=1.0, high=6.0, log=True),
        "smoothing": Range(low=0.25, high=3.0, log=True),
        "content_weight": Range(low=0.0, high=3.0),
    }
    cold_share: Tensor
    """The chance that a user's next like is of an item that has no rows yet."""

    def __init__(self, config: WinnowConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.table = nn.Parameter(torch.randn(data.items, config.width) * _INITIAL_DEVIATION)
        self.bias = nn.Parameter(torch.zeros(data.items, 1))
        self.counts = data.likes.column_counts
        # Until validation tells, Good and Turing's estimate: the share of items' only likes.
        lone_likes = (self.counts == 1).sum()
        self.register_buffer("cold_share", (lone_likes + 0.5) / (self.counts.sum() + 1))
        self.warm = self.counts.nonzero().flatten()
        self.cold = data.seen.column_counts == 0  # an item with only dislikes is not new
        self.prior = self.counts.log1p() * config.popularity_weight

        # A modality counts by how often its neighbours are liked together: a useless one is mute.
        modalities = list(data.modalities.values())
        graphs = [modality.neighbours for modality in modalities]
        counted = data.counted(
            "shares", lambda: {"of": np.array(co_like_shares(data.likes, graphs))}
        )
        shares: list[float] = counted["of"].tolist()
        self.smoother = SparseMatrix.diagonal(self.counts > 0)
        for modality, share in zip(modalities, shares, strict=True):
            graph = normalised(rank_weighted(modality.neighbours, config.rank_decay))
            self.smoother += graph.scaled(config.smoothing * share)
        self.content = torch.empty(data.items, 0, device=data.device)
        if modalities and config.content_weight:
            self.content = modalities[shares.index(max(shares))].vectors

    def optimizer(self) -> torch.optim.Optimizer:
        return RowAdamW(self.parameters(), self.config.learning_rate, self.config.weight_decay)

    def rate_factor(self) -> float:
        """Adam's square-root rule. Without it, fewer and larger steps learn far less an epoch."""
        if self.config.batch_size:
            return 1.0
        return math.sqrt(max(1, self._batch_size(self._learners) / _LARGEST_BATCH))

    def prepare(self, validation: Evaluator) -> None:
        cold = self.cold[validation.targets.columns]
        self.cold_share.fill_((cold.sum() + 0.5) / (len(cold) + 1))

    def steering(self, validation: Evaluator) -> Evaluator:
        """It learns to find new items. On repeats, it can look its best before it has learned."""
        seen, targets = self.data.seen, validation.targets
        if (
            not self.data.counts_repeats
            or (is_repeat := seen.has(targets.rows, targets.columns)).all()
        ):
            return validation
        new = targets.keep(~is_repeat)
        return replace(validation, targets=new, seen=seen, objective=_DEEP, earlier=None)

    def losses(self) -> Iterator[Tensor]:
        return self._losses(self.data.likes.lengths.nonzero().flatten())

    def further_losses(self, users: Tensor) -> Iterator[Tensor]:
        """With as many others or more, so that what only they like is not unlearned."""
        lengths = self.data.likes.lengths
        lots = torch.rand(len(lengths), device=lengths.device).index_fill_(0, users, -1)
        drawn = lots.argsort(stable=True)[: max(2 * len(users), _STEPS_AN_EPOCH * _LARGEST_BATCH)]
        return self._losses(drawn[lengths[drawn] > 0])

    @property
    def _learners(self) -> int:
        return int(self.data.likes.lengths.count_nonzero())

    @property
    def _is_sampled(self) -> bool:
        return len(self.warm) > self.config.full_softmax_items

    @property
    def _is_grouped(self) -> bool:
        return self._is_sampled and self._learners > self.config.grouped_users

    def _batch_size(self, users: int) -> float:
        most = _GROUPED_BATCH if self._is_grouped else _LARGEST_BATCH
        return self.config.batch_size or min(users / _STEPS_AN_EPOCH, most)

    def _losses(self, users: Tensor) -> Iterator[Tensor]:
        likes, size = self.data.likes, self._batch_size(len(users))
        everyone, is_grouped = self._learners, self._is_grouped
        order = torch.randperm(len(users), device=users.device)
        for batch in users[order].tensor_split(min(math.ceil(len(users) / size), len(users))):
            kept, hidden = self._corrupt(likes.take(batch))
            if self._is_sampled:
                groups = math.ceil(len(batch) / _GROUP_USERS) if is_grouped else 1
                yield self._sampled_loss(kept, hidden, groups, len(batch) / groups / everyone)
            else:
                yield self._full_loss(kept, hidden)

    def basket_scorer(self) -> BasketScorer:
        return self.likeness_scorer()

    def likeness_scorer(self) -> DotProducts[SparseMatrix]:
        vectors = self.smoother @ self.table
        queries = partial(self._queries, vectors=vectors, content=self.content)
        bias = self.prior + self.bias.flatten()
        score = DotProducts(queries, torch.cat([vectors, self.content], dim=1), bias)

        # Training never shows a cold item, so lift them all until they get their share of chance.
        cold = self.cold
        if cold.any():
            users = torch.linspace(0, self.data.users - 1, _CALIBRATION_USERS, device=cold.device)
            scores = score(self.data.likes.take(users.long()))
            log_odds = scores[:, cold].logsumexp(1) - scores[:, ~cold].logsumexp(1)
            bias[cold] += (self.cold_share.logit() - log_odds.mean()).clamp(min=0)
        return score

    def taste(self) -> Taste:
        genotypes = self.smoother @ self.table
        return Taste(genotypes, lambda histories, items: genotypes[items])

    def _queries(self, baskets: SparseMatrix, vectors: Tensor, content: Tensor) -> Tensor:
        config = self.config
        if self.data.forecasting:
            ages = baskets.lengths[baskets.rows] - baskets.places
            baskets = baskets.scaled(ages**-config.recency)
        taste = dropout(normalize(baskets @ vectors), config.dropout, self.training)
        likeness = normalize(baskets @ content) if content.numel() else taste[:, :0]
        return torch.cat([config.sharpness * taste, config.content_weight * likeness], dim=1)

    def _corrupt(self, histories: SparseMatrix) -> tuple[SparseMatrix, SparseMatrix]:
        """The kept and the hidden part. Each history hides one item or more, and keeps one."""
        lengths, rows, places = histories.lengths, histories.rows, histories.places
        luck = torch.rand(3, len(lengths), device=lengths.device)
        count = (lengths * self.config.hidden_share + luck[0]).long()
        count = count.clamp(min=1).minimum(lengths - 1)
        shuffled = (rows + torch.rand_like(rows, dtype=torch.double)).argsort()
        hidden = places[shuffled] < count[rows]
        kept = ~hidden
        if self.data.forecasting:
            ahead = (luck[1] * lengths < self.config.ahead)[rows]
            cut = (1 + luck[2] * (lengths - 1)).long()[rows]
            kept = torch.where(ahead, places < cut, kept)
            hidden = torch.where(ahead, ~kept & (places < cut + count[rows]), hidden)
        return histories.keep(kept), histories.keep(hidden)

    def _full_loss(self, kept: SparseMatrix, hidden: SparseMatrix) -> Tensor:
        bias = (self.prior + self.bias.flatten()).masked_fill(self.counts == 0, -torch.inf)
        vectors = self.smoother @ self.table
        queries = self._queries(kept, vectors, self.content)
        items = torch.cat([vectors, self.content], dim=1)
        return softmax_loss(queries, items, bias, hidden, kept, self.config.width)

    def _sampled_loss(
        self, kept: SparseMatrix, hidden: SparseMatrix, groups: int, group_share: float
    ) -> Tensor:
        """A group's softmax is over its own hidden items and some drawn ones."""
        config, warm = self.config, self.warm
        members = torch.arange(len(kept), device=warm.device).tensor_split(groups)
        targets = [hidden.take(rows) for rows in members]
        draws = math.ceil(config.sampled_items * (_GROUP_SHARE_OF_DRAWS if groups > 1 else 1))
        drawn = warm[torch.randint(len(warm), (groups, draws), device=warm.device)]
        samples = [torch.cat([own.columns, drawn[n]]).unique() for n, own in enumerate(targets)]
        candidates, sizes = torch.cat(samples), list(map(len, samples))
        needed = torch.cat([candidates, kept.columns]).unique()
        if groups > 1 and 2 * len(needed) > len(warm):  # picking them would cost more than it saves
            vectors, places = self.smoother @ self.table, candidates
            queries = self._queries(kept, vectors, self.content)
        else:
            vectors = self.smoother.take(needed).times_few_rows(self.table)
            places = torch.searchsorted(needed, candidates)
            queries = self._queries(kept.within(needed), vectors, self.content[needed])

        # Taking off the log chance of being a candidate undoes the sample's lean to popular items.
        never_hidden = (1 - group_share * config.hidden_share) ** self.counts[candidates]
        chance = 1 - never_hidden * math.exp(-draws / len(warm))
        bias = embedding(candidates, self.bias, sparse=True).flatten()
        bias = bias + self.prior[candidates] - chance.log()
        vectors = vectors.index_select(0, places)
        parts = queries.split(list(map(len, members))), vectors.split(sizes), bias.split(sizes)
        losses = []
        for rows, own, sample, asking, learned, offsets in zip(
            members, targets, samples, *parts, strict=True
        ):
            items = torch.cat([learned, self.content[sample]], dim=1)
            wanted, masked = own.within(sample), kept.take(rows).within(sample)
            loss = softmax_loss(asking, items, offsets, wanted, masked, config.width)
            losses.append(loss * (len(own.columns) / max(len(hidden.columns), 1)))
        return torch.stack(losses).sum()
