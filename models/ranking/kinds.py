"""The rankings behind the kinds of list. Each is a matrix whose rows have the best item first."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from winnowrec.models.evaluation import Scorer
from winnowrec.models.events import Integers, Marks
from winnowrec.models.sparse import SparseMatrix

from .top_items import DotProducts, Shortlisting, Shortlists, block_rows, top_k


def ranked(score: Scorer, k: int, masked: SparseMatrix, allowed: Tensor) -> SparseMatrix:
    """`top_k` of every row of `masked`."""
    rows = torch.arange(len(masked), device=allowed.device)
    items, scores = top_k(score, rows, min(k, masked.width), masked, allowed)
    return SparseMatrix.of_padded(items, scores, items >= 0, masked.width)


def best_first(entries: SparseMatrix, k: int) -> SparseMatrix:
    """The k largest of each row. Equal ones keep their order."""
    order = entries.values.argsort(descending=True, stable=True)
    rows, columns, values = entries.rows[order], entries.columns[order], entries.values[order]
    ordered = SparseMatrix.from_entries(rows, columns, (len(entries), entries.width), values)
    return ordered.keep((ordered.places < k) & (ordered.values != -torch.inf))


@torch.no_grad()
def new_and_again(
    score: Scorer, k: int, masked: SparseMatrix, had: SparseMatrix, allowed: Tensor
) -> tuple[SparseMatrix, SparseMatrix]:
    """The best items outside `masked`, and the best of `had`. Each row is scored once."""
    had = had.keep(allowed[had.columns])
    values = torch.empty_like(had.values)

    def entries_of(rows: Tensor) -> slice:
        """`rows` are consecutive."""
        return slice(int(had.offsets[rows[0]]), int(had.offsets[rows[-1] + 1]))

    def noting(rows: Tensor) -> Tensor:
        scores, theirs = score(rows), had.take(rows)
        values[entries_of(rows)] = scores[theirs.rows, theirs.columns]
        return scores

    if isinstance(score, Shortlisting) and (shortlists := score.shortlists(len(had))):

        def noted(rows: Tensor) -> Shortlists:
            found, theirs = shortlists(rows), had.take(rows)
            values[entries_of(rows)] = found.entries.at(theirs.rows, theirs.columns)
            return found

        new = ranked(Shortlisting(score.every, lambda: noted), k, masked, allowed)
    elif not isinstance(score, DotProducts) or len(had) <= 1:
        new = ranked(noting, k, masked, allowed)
    else:  # `top_k` computes few of these, so the had ones are computed apart
        new, every = ranked(score, k, masked, allowed), torch.arange(len(had), device=values.device)
        for rows in every.split(block_rows(score.items.shape[1], values.device)):
            values[entries_of(rows)] = score.at(score.queries(rows), had.take(rows)).values
    return new, best_first(had.with_values(values), k)


@dataclass(frozen=True)
class Families:
    """Items that are variants of one product."""

    numbers: Tensor
    """Of each item's family, from 0; -1 for an item with no variant."""

    def varied(
        self, score: Callable[[SparseMatrix], Tensor], baskets: SparseMatrix, allowed: Tensor
    ) -> Scorer:
        """Leaves each family its best allowed item, or none if the basket has one of it."""
        members = self._members[allowed[self._members]]
        families = self.numbers[members]
        places = torch.arange(len(members), device=members.device, dtype=torch.int32)

        def scores_of(rows: Tensor) -> Tensor:
            block = baskets.take(rows)
            scores = score(block)
            if not len(members):
                return scores
            theirs, shape = scores[:, members], (len(rows), self._count)
            index = families.expand_as(theirs)
            best = theirs.new_full(shape, -torch.inf).scatter_reduce_(1, index, theirs, "amax")
            # Variants often tie, and then the last one stays.
            tops = torch.where(theirs == best[:, families], places, -1)
            chosen = tops.new_full(shape, -1).scatter_reduce_(1, index, tops, "amax")
            taken = block.keep(self.numbers[block.columns] >= 0)
            chosen[taken.rows, self.numbers[taken.columns]] = -1
            scores[:, members] = theirs.masked_fill_(chosen[:, families] != places, -torch.inf)
            return scores

        return scores_of

    def akin(self, items: Integers) -> Marks:
        """Marks these items' variants."""
        numbers = self.numbers.numpy(force=True)
        is_taken = np.zeros(self._count + 1, bool)
        is_taken[numbers[items]], is_taken[-1] = True, False
        return np.asarray(is_taken[numbers])

    @cached_property
    def _members(self) -> Tensor:
        return (self.numbers >= 0).nonzero().flatten()

    @cached_property
    def _count(self) -> int:
        return int(self.numbers.max()) + 1
