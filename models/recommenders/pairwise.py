"""What models share that learn user and item embeddings from (user, liked, unliked) triples."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import pad, softplus

from winnowrec.models.data import TrainingData
from winnowrec.models.device import fast_dtype
from winnowrec.models.evaluation import Scorer
from winnowrec.models.graphs import bipartite, degree_normalised, propagate
from winnowrec.models.layers import xavier
from winnowrec.models.losses import CONTRAST_GROUP, contrast
from winnowrec.models.ranking.top_items import DotProducts
from winnowrec.models.sparse import SparseMatrix

from .base import GradientRecommender, TrainingConfig

# Bounded, because a user may have liked every item. What is left after it is a rare tie.
_REDRAWS = 8
# A step walks the whole graph, so a fixed number of them keeps an epoch linear in the data.
_STEPS_AN_EPOCH = 16


class FactorConfig(TrainingConfig):
    width: PositiveInt = 64
    """The length of an embedding."""
    batch_size: PositiveInt | None = None
    """Triples in a step; by default a sixteenth of the likes."""
    network_rate: PositiveFloat = 1.0
    """The learning rate of all but the embedding tables, as a share of theirs."""
    network_decay: NonNegativeFloat = 0.0
    """Their weight decay; `weight_decay` is the tables'."""


@dataclass(frozen=True)
class Triples:
    users: Tensor
    liked: Tensor
    unliked: Tensor

    @property
    def sample_size(self) -> int:
        """Of the part of the batch that a side loss covers."""
        return min(len(self.users), max(CONTRAST_GROUP, len(self.users) // 4))

    @cached_property
    def distinct(self) -> tuple[Tensor, Tensor]:
        """A sample of the users and of the liked items. A repeat would be its own negative."""
        users, items = (
            side[torch.randperm(len(side), device=side.device)[: self.sample_size]]
            for side in (self.users.unique(), self.liked.unique())
        )
        return users, items


class FactorRecommender[ConfigT: FactorConfig](GradientRecommender[ConfigT]):
    """Embeddings are rows of one table of nodes: the users, then the items."""

    def __init__(self, config: ConfigT, data: TrainingData) -> None:
        super().__init__(config, data)
        tables = [xavier(rows, config.width) for rows in (data.users, data.items)]
        self.ids = nn.Parameter(torch.cat([*tables]))

    @abstractmethod
    def embeddings(self) -> Tensor:
        """Every node's final vector."""

    def loss(self, triples: Triples) -> Tensor:
        return self.ranking_loss(triples, self.embeddings())

    def rewire(self) -> None:
        """Draw or learn graphs. Called without gradients before each epoch and each scoring."""

    def tables(self) -> list[nn.Parameter]:
        """The parameters with a row for each user or item."""
        return [self.ids]

    def optimizer(self) -> torch.optim.Optimizer:
        config, tables = self.config, self.tables()
        network = [weights for weights in self.parameters() if weights not in set(tables)]
        rate = config.learning_rate * config.network_rate
        groups = [
            {"params": tables, "weight_decay": config.weight_decay},
            {"params": network, "weight_decay": config.network_decay, "lr": rate},
        ]
        return torch.optim.AdamW(groups, config.learning_rate, fused=True)

    def sides(self, nodes: Tensor) -> tuple[Tensor, Tensor]:
        """The users' rows and the items'."""
        users, items = nodes.split_with_sizes([self.data.users, self.data.items])
        return users, items

    def nodes(self, triples: Triples) -> SparseMatrix:
        """Picks the batch's users, then its liked items, then its unliked ones."""
        first_item = self.data.users
        rows = torch.cat([triples.users, triples.liked + first_item, triples.unliked + first_item])
        return SparseMatrix.picking(rows, len(self.ids))

    def ranking_loss(self, triples: Triples, nodes: Tensor) -> Tensor:
        return bpr_losses(self.nodes(triples) @ nodes).mean()

    def agreement_loss(
        self, triples: Triples, view: Tensor, other: Tensor, temperature: float
    ) -> Tensor:
        """The contrast between two views of all nodes: among users, plus among items."""
        users, items = triples.distinct
        rows, sizes = torch.cat([users, items + self.data.users]), [len(users), len(items)]
        left, right = (side.index_select(0, rows).split_with_sizes(sizes) for side in (view, other))
        return contrast(left[0], right[0], temperature) + contrast(left[1], right[1], temperature)

    def losses(self) -> Iterator[Tensor]:
        with torch.no_grad():
            self.rewire()
        likes = self.data.likes
        order = torch.randperm(len(likes.columns), device=self.data.device)
        columns = (likes.rows, likes.columns, draw_unliked(likes))
        for batch in order.split(self.config.batch_size or math.ceil(len(order) / _STEPS_AN_EPOCH)):
            yield self.loss(Triples(*(column[batch] for column in columns)))

    @torch.no_grad()
    def scorer(self) -> Scorer:
        self.rewire()
        users, items = self.sides(self.embeddings().detach())
        return DotProducts(users.__getitem__, items, items.new_zeros(len(items)), may_round=False)


class PairwiseConfig(FactorConfig):
    layers: NonNegativeInt = 4
    """Rounds of propagation over the user-item graph."""


class PairwiseRecommender[ConfigT: PairwiseConfig](FactorRecommender[ConfigT]):
    """Adds the user-item graph."""

    def __init__(self, config: ConfigT, data: TrainingData) -> None:
        super().__init__(config, data)
        self.user_items = degree_normalised(data.likes)
        self.graph = bipartite(self.user_items)

    def working_ids(self) -> Tensor:
        """A step is bound by memory traffic, which bfloat16 halves. Scoring keeps float32."""
        return self.ids.to(fast_dtype(self.data.device)) if self.training else self.ids

    def propagated(self, ids: Tensor) -> Tensor:
        return propagate(self.graph, ids, self.config.layers)

    def with_item_term(self, nodes: Tensor, term: Tensor) -> Tensor:
        """`nodes`, with `term` added to the items' rows."""
        return nodes + pad(term, (0, 0, self.data.users, 0))


def draw_unliked(likes: SparseMatrix) -> Tensor:
    """For each like, an item that the user has not liked, uniformly among those someone has."""
    candidates = likes.column_counts.nonzero().flatten()
    drawn = torch.empty_like(likes.columns)
    pending = torch.arange(len(drawn), device=drawn.device)
    for _ in range(_REDRAWS):
        drawn[pending] = candidates[torch.randint_like(pending, len(candidates))]
        pending = pending[likes.has(likes.rows[pending], drawn[pending])]
    return drawn


def bpr_losses(vectors: Tensor) -> Tensor:
    """-log sigmoid(liked score - unliked score), from the vectors of a batch's `nodes`."""
    users, liked, unliked = vectors.float().chunk(3)
    return softplus((users * (unliked - liked)).sum(1))
