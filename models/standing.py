"""How much better than popularity a model predicts some new likes."""

import math

import torch
from torch import Tensor

from .evaluation import Scorer
from .ranking import block_rows
from .sparse import SparseMatrix


@torch.no_grad()
def gain(
    score: Scorer, popularity: Tensor, seen: SparseMatrix, targets: SparseMatrix
) -> tuple[float, float]:
    """The mean over users of log(popularity's rank ÷ the model's), and its standard error.

    Unlike recall it learns from every like, so a day's rows are enough. Shuffled rows keep each
    item's popularity and lose what is personal, which puts them at about zero or under.
    """
    users, gains = targets.lengths.nonzero().flatten(), []
    for block in users.split(block_rows(seen.width, users.device)):
        hidden, wanted = seen.take(block), targets.take(block)
        ranks = []
        for scores in (popularity.repeat(len(block), 1), score(block)):
            scores[hidden.rows, hidden.columns] = -torch.inf
            ranks += [
                _rank(scores[wanted.rows[part]], wanted.columns[part]) for part in _parts(wanted)
            ]
        by_popularity, by_model = torch.cat(ranks).log().chunk(2)
        gains.append(wanted.with_values(by_popularity - by_model).row_sums() / wanted.lengths)
    each = torch.cat(gains)
    return each.mean().item(), each.std().item() / math.sqrt(len(each))


def _parts(wanted: SparseMatrix) -> list[slice]:
    size = block_rows(wanted.width, wanted.columns.device)
    return [slice(start, start + size) for start in range(0, len(wanted.columns), size)]


def _rank(scores: Tensor, columns: Tensor) -> Tensor:
    """From 1; equal scores share their middle rank."""
    own = scores.gather(1, columns.unsqueeze(1))
    return ((scores > own).sum(1) + (scores >= own).sum(1) + 1) / 2
