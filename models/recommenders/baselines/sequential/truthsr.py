"""TruthSR: Yan et al., "Trustworthy Sequential Recommender Systems via User-generated Multimodal
Content", 2024.

One GRU reads what the items are, another what reviewers said of them. Each gives evidence for a
Dirichlet over the next item, and Dempster's rule joins the two.
Shortcuts: content is one reduced vector an item and modality, so attention is between modalities,
not between words and regions; a large catalogue is sampled; and the KL term covers a few
predictions of each batch. Evidence is exponential, since a softplus cannot outweigh a prior spread
over thousands of items.
"""

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn
from torch.distributions import Dirichlet, kl_divergence
from torch.nn.functional import linear

from winnowrec.models.data import TrainingData
from winnowrec.models.layers import AttentionPool, Dropout, Projections, total
from winnowrec.models.recommenders.base import BasketRecommender, BasketScorer
from winnowrec.models.recommenders.sequential import SequentialConfig, SequentialRecommender
from winnowrec.models.sparse import SparseMatrix

_MOST_LOG_EVIDENCE = 20.0
_KL_PREDICTIONS = 16


class TruthSRConfig(SequentialConfig):
    doubt_weight: NonNegativeFloat = 0.0001
    """Of the KL term, which holds back evidence for the wrong items."""
    full_softmax_items: PositiveInt = 5000
    """Above this many items, a step weighs only its own targets and some drawn items."""
    sampled_items: PositiveInt = 1024


class _Perspective(nn.Module):
    def __init__(self, config: TruthSRConfig, items: int) -> None:
        super().__init__()
        self.pool, self.dropout = AttentionPool(config.width), Dropout(config.dropout)
        self.gru = nn.GRU(3 * config.width, config.width, batch_first=True)
        self.head = nn.Linear(config.width, items)

    def forward(self, ids: Tensor, content: list[Tensor]) -> Tensor:
        """From the ids, what the modalities agree on, and all that they say between them."""
        views = [view.view_as(ids) for view in content] or [torch.zeros_like(ids)]
        inputs = torch.cat([ids, self.pool(views), total(views)], 2)
        states: Tensor = self.dropout(self.gru(self.dropout(inputs))[0])
        return states

    def evidence(self, states: Tensor, items: Tensor | slice) -> Tensor:
        logits = linear(states, self.head.weight[items], self.head.bias[items])
        return logits.clamp(max=_MOST_LOG_EVIDENCE).exp()


class TruthSR(SequentialRecommender[TruthSRConfig], BasketRecommender[TruthSRConfig]):
    config_type = TruthSRConfig
    reads_content = True
    ablations = {"w/o KL": {"doubt_weight": 0.0}}

    def __init__(self, config: TruthSRConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.state_width = 2 * config.width
        self.ids = nn.Embedding(data.items, config.width)
        nn.init.normal_(self.ids.weight, std=0.1)
        self.projections = Projections(data, config.width)
        self.objective, self.subjective = (_Perspective(config, data.items) for _ in range(2))

    def states(self, items: Tensor, entries: Tensor) -> Tensor:
        content = dict(zip(self.data.modalities, self.projections(items.flatten()), strict=True))
        reviews, ids = [content.pop("review")] if "review" in content else [], self.ids(items)
        sides = self.objective(ids, [*content.values()]), self.subjective(ids, reviews)
        return torch.cat(sides, 2)

    def loss(self, states: Tensor, following: Tensor) -> Tensor:
        items, counts = self._candidates(following)
        right = torch.searchsorted(items, following).unsqueeze(1)
        evidence = self._evidence(states, items)
        return total([self._evidential_loss(each, right, counts) for each in evidence])

    def basket_scorer(self) -> BasketScorer:
        def score(baskets: SparseMatrix) -> Tensor:
            rows = torch.arange(len(baskets), device=self.data.device)
            return self._evidence(self.latest_states(baskets, rows), slice(None))[2].log1p()

        return score

    def _candidates(self, following: Tensor) -> tuple[Tensor, Tensor]:
        """Ascending items, and for how many each stands."""
        config, counts = self.config, torch.ones(self.data.items, device=following.device)
        if len(counts) > config.full_softmax_items:
            chance = min(1, config.sampled_items / len(counts))
            counts = ((torch.rand_like(counts) < chance) / chance).index_fill_(0, following, 1)
        items = counts.nonzero().flatten()
        return items, counts[items]

    def _evidence(self, states: Tensor, items: Tensor | slice) -> tuple[Tensor, Tensor, Tensor]:
        """Of each perspective, and of both."""
        left, right = states.chunk(2, dim=1)
        first, second = self.objective.evidence(left, items), self.subjective.evidence(right, items)
        return first, second, dempster(first, second, self.data.items)

    def _evidential_loss(self, evidence: Tensor, right: Tensor, counts: Tensor) -> Tensor:
        """The cross-entropy expected under the Dirichlet, and the KL term."""
        strength = (evidence @ counts).unsqueeze(1) + self.data.items
        expected = (strength.digamma() - (evidence.gather(1, right) + 1).digamma()).mean()
        few = torch.randint(len(right), (_KL_PREDICTIONS,), device=right.device)
        # In float32 the log-gammas of large evidence would cancel to noise.
        wrong = evidence[few].scatter(1, right[few], 0).double() + 1
        sides = (Dirichlet(each, validate_args=False) for each in (wrong, torch.ones_like(wrong)))
        return expected + self.config.doubt_weight * kl_divergence(*sides).mean().float()


def dempster(first: Tensor, second: Tensor, classes: int) -> Tensor:
    """Dempster's rule for two Dirichlet opinions, in terms of evidence: the conflict cancels."""
    return torch.addcmul(first + second, first, second, value=1 / classes)
