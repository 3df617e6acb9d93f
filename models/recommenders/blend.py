"""blend: winnow's best items, re-ranked by a weighted sum of signals fitted on validation."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import normalize

from winnowrec.models.data import TrainingData
from winnowrec.models.evaluation import Evaluator
from winnowrec.models.graphs import degree_normalised
from winnowrec.models.ranking.top_items import block_rows, largest
from winnowrec.models.sparse import SparseMatrix

from .base import BasketScorer
from .winnow import Winnow, WinnowConfig

_SHORTLIST = 200
_MOST_FITTED_USERS = 20_000
# Pulls the weights towards winnow alone, which matters only when validation is small.
_PRIOR_STRENGTH = 30.0

Signals = Callable[[SparseMatrix], tuple[Tensor, Tensor, Tensor]]
"""Baskets to winnow's scores, the shortlisted items, and baskets × shortlist × signals."""


class Blend(Winnow):
    trains_as = "winnow"
    signal_weights: Tensor
    """What each signal adds to winnow's score; zero until fitted."""

    def __init__(self, config: WinnowConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.register_buffer("signal_weights", torch.zeros(6 + 2 * len(data.modalities)))

    def basket_scorer(self) -> BasketScorer:
        if not self.signal_weights.any():
            return super().basket_scorer()
        signals = self._signals()

        def score(baskets: SparseMatrix) -> Tensor:
            scores, items, values = signals(baskets)
            before = values[..., 0]
            after = before + values @ self.signal_weights
            # Lift the shortlist as one, so that it stays above the rest.
            return scores.scatter_(1, items, after + (before.amin(1) - after.amin(1)).unsqueeze(1))

        return score

    def fit(self, validation: Evaluator) -> None:
        """Maximise the likelihood of the validation items within each user's shortlist."""
        signals, found = self._signals(), []
        users = validation.sampled(_MOST_FITTED_USERS).users
        for block in users.split(block_rows(self.data.items, users.device)):
            _, items, values = signals(self.data.likes.take(block))
            hits = validation.hits(block, items)
            found.append((values[hits.any(1)], hits[hits.any(1)]))
        values, hits = (torch.cat(parts) for parts in zip(*found, strict=True))
        if len(hits):
            self.signal_weights.copy_(_fit_weights(values, hits))

    def _signals(self) -> Signals:
        data, winnow = self.data, super().basket_scorer()
        likes = degree_normalised(data.likes)
        successors = _likeliest_after_each_item(winnow, data).transposed
        graphs = [m.neighbours + m.neighbours.transposed for m in data.modalities.values()]
        contents = [m.vectors for m in data.modalities.values()]

        def co_occurrence(histories: Tensor) -> Tensor:
            blocks = histories.split(block_rows(data.users, data.device), dim=1)
            return torch.cat([likes.transposed @ (likes @ block) for block in blocks], dim=1)

        def signals(baskets: SparseMatrix) -> tuple[Tensor, Tensor, Tensor]:
            scores = winnow(baskets)
            others = scores.index_put((baskets.rows, baskets.columns), scores.amin(1)[baskets.rows])
            top_scores, items = largest(others, min(_SHORTLIST, data.items))
            sizes = baskets.lengths.clamp(min=1).unsqueeze(1)
            histories = baskets.transposed.dense()
            by_item = [successors @ histories, co_occurrence(histories)]
            by_item += [graph @ histories for graph in graphs]
            after_one, co_liked, *near = (signal.T.gather(1, items) for signal in by_item)
            counts = self.counts[items]
            columns = [
                top_scores,
                counts.log1p(),
                counts.log1p() * sizes.log(),
                1 / (1 + counts),
                (after_one / sizes + 1 / data.items).log(),
                *(signal / sizes.sqrt() for signal in (co_liked, *near)),
                *((v[items] @ normalize(baskets @ v).unsqueeze(2)).squeeze(2) for v in contents),
            ]
            return scores, items, torch.stack(columns, dim=2)

        return signals


def _likeliest_after_each_item(winnow: BasketScorer, data: TrainingData) -> SparseMatrix:
    """Items × items: winnow's largest chances for a basket of one.

    Their mean over a history keeps a minor interest that the history's summed vector would drown.
    """
    every = torch.arange(data.items, device=data.device)
    k, tops = min(_SHORTLIST, data.items), []
    for items in every.split(block_rows(data.items, data.device)):
        scores = winnow(SparseMatrix.picking(items, data.items))
        tops.append(largest(scores.scatter_(1, items.unsqueeze(1), -torch.inf).softmax(1), k))
    chances, columns = (torch.cat(parts).flatten() for parts in zip(*tops, strict=True))
    rows = every.repeat_interleave(k)
    return SparseMatrix.from_entries(rows, columns, (data.items, data.items), chances)


@torch.enable_grad()
def _fit_weights(values: Tensor, hits: Tensor) -> Tensor:
    spread = values.std((0, 1)).clamp(min=1e-6)
    winnow, standard = values[..., 0], values / spread
    weights = torch.zeros_like(spread, requires_grad=True)
    optimizer = torch.optim.LBFGS([weights], max_iter=40, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        likelihood = ((winnow + standard @ weights).log_softmax(1) * hits).sum()
        total = (_PRIOR_STRENGTH * weights.square().sum() - likelihood) / len(hits)
        torch.autograd.backward(total)
        return total

    optimizer.step(loss)
    return weights.detach() / spread
