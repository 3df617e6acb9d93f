"""Both stages as one scorer: of every item, or for many users of their shortlists alone."""

import torch
from torch import Tensor

from winnowrec.models.device import side_by_side
from winnowrec.models.histories import Histories
from winnowrec.models.ranking.top_items import Shortlisting, Shortlists
from winnowrec.models.sparse import SparseMatrix

from .candidates import BLOCK_USERS, Block, Candidates, FirstStage
from .ranker import Ranker

Asked = tuple[Histories, Tensor | None]
"""And their users, if it is their validation rows that are to be predicted."""


def two_stages(stage: FirstStage, ranker: Ranker) -> Shortlisting[Asked]:
    def rescored(found: Candidates, users: Tensor | None, rows: Tensor, closed: Tensor) -> Tensor:
        validated = None if users is None else users[rows].numpy(force=True)
        return found.rescored(ranker.scores(found, validated), closed)

    def every(asked: Asked) -> Tensor:
        (histories, users), blocks = asked, []
        for rows in torch.arange(len(histories)).to(stage.winnow.bias.device).split(BLOCK_USERS):
            some = histories.take(rows)
            found = stage(some, scores := stage.winnow(some.likes))
            ranked = rescored(found, users, rows, scores.gather(1, found.items))
            blocks.append(scores.scatter_(1, found.items, ranked))
        return torch.cat(blocks)

    def shortlists(asked: Asked) -> Shortlists:
        histories, users = asked

        def of_block(block: Block) -> tuple[Tensor, ...]:
            rows, found = block[0], block[1]()
            ranked = rescored(found, users, rows, torch.tensor(-torch.inf))
            return rows, found.items, ranked, found.best_of_rest

        blocks = side_by_side(of_block, stage.in_blocks(histories))
        rows, *parts = map(torch.cat, zip(*blocks, strict=True))
        items, scores, floors = (part[rows.argsort()] for part in parts)
        signs, is_open = histories.signs, scores != -torch.inf
        shape = len(signs), signs.width
        best = SparseMatrix.from_entries(
            is_open.nonzero()[:, 0], items[is_open], shape, scores[is_open]
        )
        others = signs.keep(~best.has(signs.rows, signs.columns))
        own = stage.winnow.at(stage.winnow.queries(histories.likes), others)
        return Shortlists(best + own, floors)

    return Shortlisting(every, lambda: shortlists if stage.index else None)
