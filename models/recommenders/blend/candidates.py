"""The first stage: each user's shortlist, and what every signal says of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from winnowrec.models.evaluation import evenly_spaced
from winnowrec.models.events import Floats
from winnowrec.models.histories import Histories
from winnowrec.models.ranking.item_index import SAMPLE, ItemIndex
from winnowrec.models.ranking.top_items import MANY_ROWS, DotProducts, block_rows, largest
from winnowrec.models.sparse import SparseMatrix

from .signals.reading import Columns, Shortlist, Signal

FIRST_SCORE = "first_score"
BLOCK_USERS, _INDEXED_BLOCK_USERS = 512, 128
# Above any difference between two scores.
_PROPOSAL_BONUS = 1000.0
_CLEARANCE = 0.01

_Choose = Callable[[tuple[Tensor, Tensor], SparseMatrix, int], tuple[Tensor, Tensor, Tensor]]


@dataclass(frozen=True)
class Candidates:
    items: Tensor
    """Users × candidates."""
    is_open: Tensor
    """False for an item that the user may not be given, where too few others are left."""
    is_liked: Tensor
    best_of_rest: Tensor
    """Each user's highest score among the open items that are not candidates."""
    columns: Columns

    def table(self, names: Sequence[str]) -> Floats:
        """Users × candidates × these columns."""
        table = np.empty((len(names), *self.items.shape), np.float32)
        for place, name in enumerate(names):
            table[place] = self.columns[name]
        return table.transpose(1, 2, 0)

    def rescored(self, ranked: Floats, closed: Tensor) -> Tensor:
        """The ranker's scores, lifted as one above the rest. `closed` stands for any not open."""
        after = torch.from_numpy(ranked).to(closed)
        lowest = after.masked_fill(~self.is_open, torch.inf).amin(1)
        lift = (self.best_of_rest - lowest + _CLEARANCE).nan_to_num(neginf=0).unsqueeze(1)
        return torch.where(self.is_open, after + lift, closed)


Block = tuple[Tensor, Callable[[], Candidates]]
"""Some rows, and what finds their candidates."""


@dataclass(frozen=True)
class FirstStage:
    winnow: DotProducts[SparseMatrix]
    """Its best items fill whatever room the signals' proposals leave."""
    signals: Sequence[Signal]
    size: int
    allows_repeats: bool
    indexed_for: SparseMatrix | None = None
    """In a large catalogue, likes such as it will be asked about."""

    def __call__(self, histories: Histories, scores: Tensor) -> Candidates:
        """From `winnow`'s scores of every item."""
        return self._candidates(histories, partial(_chosen, scores))

    @cached_property
    def index(self) -> ItemIndex | None:
        if (likes := self.indexed_for) is None:
            return None
        users = evenly_spaced(likes.lengths.nonzero().flatten(), SAMPLE)
        winnow = self.winnow
        queries = winnow.queries(likes.take(users))
        return ItemIndex.fitted(winnow.items, winnow.bias, queries, self.size)

    def in_blocks(self, histories: Histories, queries: Tensor) -> list[Block]:
        """Of all rows, in any order. Many rows' candidates come from any `index`.

        `queries` are `winnow`'s, of their likes.
        """
        likes, index = histories.likes, self.index if len(histories) >= MANY_ROWS else None
        every = torch.arange(len(likes), device=likes.columns.device)

        def exactly(rows: Tensor) -> list[Block]:
            def find(rows: Tensor) -> Candidates:
                return self(histories.take(rows), self.winnow.of_queries(queries[rows]))

            size = min(BLOCK_USERS, block_rows(likes.width, every.device))
            return [(block, partial(find, block)) for block in rows.split(size) if len(block)]

        if not index:
            return exactly(every)
        barred = self._barred(histories)
        spare = min(int(barred.lengths.max()), self.size // 2)
        scores, items = index.largest(queries, self.size + 1 + spare)
        # A long history may bar so many of those that too few are left.
        is_open = scores.isfinite() & ~barred.has(every.unsqueeze(1), items)
        has_enough, _ = is_open.sum(1) > self.size, histories.events  # not once in each thread

        def indexed(rows: Tensor) -> Candidates:
            choose = partial(self._chosen_among, queries[rows], scores[rows], items[rows])
            return self._candidates(histories.take(rows), choose)

        blocks = filter(len, every[has_enough].split(_INDEXED_BLOCK_USERS))
        return [*((rows, partial(indexed, rows)) for rows in blocks), *exactly(every[~has_enough])]

    def _barred(self, histories: Histories) -> SparseMatrix:
        signs = histories.signs
        return signs.keep(signs.values == 0) if self.allows_repeats else signs

    def _chosen_among(
        self,
        queries: Tensor,
        scores: Tensor,
        items: Tensor,
        proposed: tuple[Tensor, Tensor],
        barred: SparseMatrix,
        size: int,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """As `_chosen`, of these `items` and the proposed ones."""
        count, width = len(items), barred.width
        cells = (proposed[0] * width + proposed[1]).unique()
        wished = SparseMatrix.from_entries(cells // width, cells % width, (count, width))
        wished_items, wished_scores = self.winnow.at(queries, wished).padded()
        rows = torch.arange(count).unsqueeze(1)
        scores = scores.masked_fill(wished.has(rows, items), -torch.inf)
        bonuses = pad(torch.full_like(wished_scores, _PROPOSAL_BONUS), (items.shape[1], 0))
        items = torch.cat([items, wished_items.clamp(min=0)], 1)
        scores = torch.cat([scores, wished_scores], 1)
        scores.masked_fill_(barred.has(rows, items), -torch.inf)
        places = (scores + bonuses).topk(size, sorted=False).indices
        first = scores.gather(1, places)
        return items.gather(1, places), first, scores.scatter_(1, places, -torch.inf).amax(1)

    def _candidates(self, histories: Histories, choose: _Choose) -> Candidates:
        barred = self._barred(histories)
        readings = [signal(histories) for signal in self.signals]
        proposals = [each for reading in readings for each in reading.proposals]
        sides = map(np.concatenate, zip(*proposals, strict=True)) if proposals else np.zeros((2, 0))
        owners, wished = (torch.from_numpy(side).to(barred.columns) for side in sides)
        items, first, best_of_rest = choose((owners, wished), barred, min(self.size, barred.width))
        # In the order of the first scores, so that a place is a rank.
        first, order = first.sort(1, True)
        items, is_open = items.gather(1, order), first.isfinite()
        shortlist = Shortlist(items.numpy(force=True), barred.width)
        logs = first.log_softmax(1).nan_to_num(-100, neginf=-100)
        columns: Columns = {
            FIRST_SCORE: logs.numpy(force=True),
            "first_rank": np.arange(items.shape[1]),
            "first_raw": first.nan_to_num(neginf=0).numpy(force=True),
            "user_likes": histories.likes.lengths.unsqueeze(1).numpy(force=True),
        }
        for reading in readings:
            columns |= reading.columns(shortlist)
        rows = torch.arange(len(items), device=items.device).unsqueeze(1)
        is_liked = histories.likes.has(rows, items)
        return Candidates(items, is_open, is_liked, best_of_rest, columns)


def _chosen(
    scores: Tensor, proposed: tuple[Tensor, Tensor], barred: SparseMatrix, size: int
) -> tuple[Tensor, Tensor, Tensor]:
    """The candidates, their scores, and each row's best score among the other open items.

    `scores` are changed and put back, since copies are costly in a large catalogue.
    """
    closed = barred.rows, barred.columns
    of_closed = scores[closed]
    scores[closed] = -torch.inf
    of_proposed = scores[proposed]
    scores[proposed] = of_proposed + _PROPOSAL_BONUS
    items = largest(scores, size)[1]
    scores[proposed] = of_proposed
    first = scores.gather(1, items)
    best_of_rest = scores.scatter_(1, items, -torch.inf).amax(1)
    scores.scatter_(1, items, first)[closed] = of_closed
    return items, first, best_of_rest
