"""What models share that learn user and item embeddings from (user, liked, unliked) triples."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeVar

import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import softplus

from ..data import TrainingData
from ..device import fast_dtype
from ..evaluation import Scorer
from ..graphs import bipartite, degree_normalised, propagate
from ..sparse import SparseMatrix
from .base import GradientRecommender, TrainingConfig

# Bounded, because a user may have liked every item. What is left after it is a rare tie.
_REDRAWS = 8
# A step walks the whole graph, so a fixed number of them keeps an epoch linear in the data.
_STEPS_AN_EPOCH = 16


class PairwiseConfig(TrainingConfig):
    width: PositiveInt = 64
    """The length of an embedding."""
    layers: NonNegativeInt = 4
    """Rounds of propagation over the user-item graph."""
    batch_size: PositiveInt | None = None
    """Triples in a step; by default a sixteenth of the likes."""


PairwiseConfigT = TypeVar("PairwiseConfigT", bound=PairwiseConfig)


@dataclass(frozen=True)
class Triples:
    users: Tensor
    liked: Tensor
    unliked: Tensor


class PairwiseRecommender(GradientRecommender[PairwiseConfigT]):
    """Embeddings are rows of one table of nodes: the users, then the items."""

    def __init__(self, config: PairwiseConfigT, data: TrainingData) -> None:
        super().__init__(config, data)
        tables = [torch.empty(rows, config.width) for rows in (data.users, data.items)]
        self.ids = nn.Parameter(torch.cat([nn.init.xavier_uniform_(table) for table in tables]))
        self.user_items = degree_normalised(data.likes)
        self.graph = bipartite(self.user_items)

    @abstractmethod
    def loss(self, triples: Triples) -> Tensor: ...

    @abstractmethod
    def embeddings(self) -> Tensor:
        """Every node's final vector."""

    def working_ids(self) -> Tensor:
        """A step is bound by memory traffic, which bfloat16 halves. Scoring keeps float32."""
        return self.ids.to(fast_dtype(self.data.device)) if self.training else self.ids

    def propagated(self, ids: Tensor) -> Tensor:
        return propagate(self.graph, ids, self.config.layers)

    def nodes(self, triples: Triples) -> SparseMatrix:
        """Picks the batch's users, then its liked items, then its unliked ones."""
        first_item = self.data.users
        rows = torch.cat([triples.users, triples.liked + first_item, triples.unliked + first_item])
        return SparseMatrix.picking(rows, len(self.ids))

    def losses(self) -> Iterator[Tensor]:
        likes = self.data.likes
        order = torch.randperm(len(likes.columns), device=self.data.device)
        columns = (likes.rows, likes.columns, draw_unliked(likes))
        for batch in order.split(self.config.batch_size or math.ceil(len(order) / _STEPS_AN_EPOCH)):
            yield self.loss(Triples(*(column[batch] for column in columns)))

    def scorer(self) -> Scorer:
        users, items = self.embeddings().tensor_split([self.data.users])
        return lambda rows: users[rows] @ items.T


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
