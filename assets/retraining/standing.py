"""How a model fares on rows that it has not seen."""

from typing import Any

import polars as pl

from winnowrec.data_lake.serving import Standing
from winnowrec.models.lists import Lister
from winnowrec.models.recommenders.base import Recommender
from winnowrec.models.standing import gain

from ..stages.model_inputs import ModelInputs

_LEAST_ROWS, _LEAST_USERS, _MOST_USERS, _MOST_TARGETS = 30, 5, 2000, 30
_COLUMNS = ["user_id", "item_id", "rating", "is_positive"]


def standing(model: Recommender[Any], inputs: ModelInputs, rows: pl.DataFrame) -> Standing:
    """The first half of a user's new rows joins the history, so that new users count too."""
    learnt = inputs.rows.filter(pl.col("split") == "train")
    new = rows.join(learnt, ["user_id", "item_id"], "anti", maintain_order="left")
    new = new.sort("timestamp", maintain_order=True).unique(
        ["user_id", "item_id"], keep="last", maintain_order=True
    )
    if len(new) < _LEAST_ROWS:
        return Standing()
    known = new.filter(pl.col("item_id").is_in(learnt["item_id"].unique().implode()))
    found = Standing(known_share=len(known) / len(new))
    place = pl.int_range(pl.len()).over("user_id") - pl.len().over("user_id") // 2
    past = pl.concat([part.select(_COLUMNS) for part in (learnt, known.filter(place < 0))])
    targets = known.filter(place >= 0, "is_positive").filter(
        pl.int_range(pl.len()).over("user_id") < _MOST_TARGETS
    )
    users = targets.join(past.filter("is_positive"), "user_id", "semi")["user_id"].unique().sort()
    if len(users) < _LEAST_USERS:
        return found
    users = users.gather_every(1 + len(users) // _MOST_USERS)
    (histories, trained_rows), (wanted, _) = (
        inputs.histories_of(part.filter(pl.col("user_id").is_in(users.implode())), users)
        for part in (past, targets)
    )
    lister = Lister(model)
    found.gain, found.error = gain(
        lister.scorer(histories, trained_rows), lister.popularity, histories.signs, wanted.signs
    )
    return found
