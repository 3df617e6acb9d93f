"""Signals from vectors: what a trained model or the content makes of each recent like."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from winnowrec.models.histories import Histories
from winnowrec.models.ranking.top_items import DotProducts, largest
from winnowrec.models.sparse import SparseMatrix

from .reading import Columns, Reading, Shortlist, Signal

_RECENT_LIKES = 12
_PROPOSED = 80
# The candidates' vectors for this many users stay in a processor's cache.
_GATHERED_ROWS = {"cpu": 16, "cuda": 1024}


@dataclass(frozen=True)
class EachLike:
    """winnow's score for each recent like alone, which keeps an interest that a sum would drown."""

    winnow: DotProducts[SparseMatrix]

    def __call__(self, histories: Histories) -> Reading:
        likes, winnow = histories.likes, self.winnow

        def columns(shortlist: Shortlist) -> Columns:
            items, (recent, filled) = _items(shortlist, likes), _recent(likes)
            queries = winnow.queries(SparseMatrix.picking(recent.flatten(), likes.width))
            dots = _dots(queries.unflatten(0, recent.shape), winnow.items, items)
            bias = winnow.bias[items]
            chances = (dots + bias.unsqueeze(1)).softmax(2)
            mean = (chances * filled).sum(1) / filled.sum(1).clamp(min=1)
            found = {"bias": bias, "mean_chance": mean, "last_chance": chances[:, 0]}
            return _named("winnow", found | _summaries(dots, filled))

        return Reading(columns)


@dataclass(frozen=True)
class Content:
    vectors: Mapping[str, Tensor]
    """By modality."""

    def __call__(self, histories: Histories) -> Reading:
        likes = histories.likes

        def columns(shortlist: Shortlist) -> Columns:
            items, (recent, filled) = _items(shortlist, likes), _recent(likes)
            found: Columns = {}
            for modality, vectors in self.vectors.items():
                whole = normalize(likes @ vectors).unsqueeze(1)
                dots = _dots(torch.cat([whole, vectors[recent]], 1), vectors, items)
                found |= _named(modality, {"history": dots[:, 0]} | _summaries(dots[:, 1:], filled))
            return found

        return Reading(columns)


def sequence_signal(score: Callable[[SparseMatrix], Tensor]) -> Signal:
    def read(histories: Histories) -> Reading:
        likes = histories.likes
        scores = score(likes)
        scores[likes.rows, likes.columns] = scores.amin(1)[likes.rows]
        best = largest(scores, min(_PROPOSED, likes.width))[1]
        logs = scores.log_softmax(1)

        def columns(shortlist: Shortlist) -> Columns:
            picked = logs.gather(1, _items(shortlist, likes))
            return _named("sequence", {"log_chance": picked, "behind": picked - logs.amax(1, True)})

        rows = np.arange(len(best)).repeat(best.shape[1])
        return Reading(columns, [(rows, best.flatten().numpy(force=True))])

    return read


def _items(shortlist: Shortlist, likes: SparseMatrix) -> Tensor:
    return torch.from_numpy(shortlist.items).to(likes.columns.device)


def _recent(likes: SparseMatrix) -> tuple[Tensor, Tensor]:
    """Users × places: the likes, latest first. And users × places × 1: where there is one."""
    back = torch.arange(_RECENT_LIKES, device=likes.columns.device)
    filled = back < likes.lengths.unsqueeze(1)
    entries = (likes.offsets[1:].unsqueeze(1) - back) * filled
    return torch.cat([back[:1], likes.columns])[entries], filled.unsqueeze(2)


def _dots(queries: Tensor, vectors: Tensor, items: Tensor) -> Tensor:
    """Users × queries × candidates."""
    size = _GATHERED_ROWS[items.device.type]
    parts = zip(queries.split(size), items.split(size), strict=True)
    return torch.cat([asked @ torch.embedding(vectors, theirs).mT for asked, theirs in parts])


def _summaries(dots: Tensor, filled: Tensor) -> dict[str, Tensor]:
    dots = dots * filled
    return {"last": dots[:, 0], "second_last": dots[:, 1], "nearest": dots.amax(1)}


def _named(prefix: str, columns: Mapping[str, Tensor]) -> Columns:
    return {f"{prefix}_{name}": values.numpy(force=True) for name, values in columns.items()}
