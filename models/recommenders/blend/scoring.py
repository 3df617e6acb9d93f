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

        queries = stage.winnow.queries(histories.likes)
        blocks = side_by_side(of_block, stage.in_blocks(histories, queries))
        rows, *parts = map(torch.cat, zip(*blocks, strict=True))
        order, signs = rows.argsort(), histories.signs
        items, scores, floors = (part[order] for part in parts)
        best = SparseMatrix.of_padded(items, scores, scores != -torch.inf, signs.width)
        others = signs.keep(~best.has(signs.rows, signs.columns))
        return Shortlists(best + stage.winnow.at(queries, others), floors)

    return Shortlisting(every, lambda: shortlists if stage.index else None)
