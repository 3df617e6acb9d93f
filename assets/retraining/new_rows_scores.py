"""How a champion and the simple rivals do on rows that none of them has seen."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray

from winnowrec.assets.cache.context import RunContext
from winnowrec.assets.training.loaded import Loaded
from winnowrec.data_lake.storage.store import Artifact
from winnowrec.models.device import computing
from winnowrec.models.recommenders import registry
from winnowrec.models.recommenders.blend.windows import evaluator_after
from winnowrec.models.training.trainer import build, train

_MOST_USERS = 5000

Scores = NDArray[np.float64]
"""Each user's."""


@computing()
@torch.no_grad()
def scores_on(
    context: RunContext, champion: Artifact, events: pl.DataFrame, rivals: Iterable[str]
) -> tuple[Scores, dict[str, Scores]] | None:
    """None if no user that it knows has a target among the items that it knows.

    The rivals choose their half-lives on these very rows, which errs towards a full training.
    """
    loaded = Loaded(context.lake, champion, context.device)
    inputs, data = loaded.inputs, loaded.model.data
    is_known = inputs.users.has("user_id") & inputs.items.has("item_id")
    likes = events.filter(is_known, "is_positive", pl.col("strength") >= data.target_strength)
    pairs = likes.unique(["user_id", "item_id"], maintain_order=True)
    metric, _, k = loaded.record.objective.partition("@")
    window = evaluator_after(data, inputs.by_user(pairs)).sampled(_MOST_USERS)
    window = replace(window, objective=(metric, int(k)))
    if not len(window.users):
        return None
    of_rivals = {}
    for name in rivals:
        kind = registry.model_type(name)
        rival = build(kind, context.settings(name, kind.config_type), data, seed=0)
        train(rival, window, seed=0)
        of_rivals[name] = window.scores(rival.scorer()).numpy(force=True)
    return window.scores(loaded.model.scorer()).numpy(force=True), of_rivals
