"""Go on from a trained model's weights, on rows that have grown by a few."""

import time
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from winnowrec.models.device import computing
from winnowrec.models.errors import DivergedError
from winnowrec.models.recommenders.base import GradientRecommender, Recommender

from .trainer import History, step

# Of the epoch's change, as weight averaging would keep: a fresh optimizer's steps are noisy.
_KEPT_SHARE = 0.3


def carry_over(model: Recommender[Any], earlier: Mapping[str, Tensor], places: Tensor) -> None:
    """`places` has each item's row in the `earlier` state. A new item's is -1, and starts at 0."""
    state = dict(earlier)
    for name in state.keys() & model.item_weights:
        padded = torch.cat([state[name], torch.zeros_like(state[name][:1])])
        state[name] = padded[places.cpu()]
    model.load_state_dict(state)


@computing()
def train_further(model: Recommender[Any], users: Tensor, epochs: int, seed: int) -> History:
    """One more epoch for a model that has had `epochs`, if any `users` have new rows."""
    started = time.perf_counter()
    if isinstance(model, GradientRecommender) and len(users):
        before = [parameter.detach().clone() for parameter in model.parameters()]
        optimizer = model.optimizer()
        for group in optimizer.param_groups:
            group["lr"] /= (epochs + 1) ** model.config.rate_decay
        torch.manual_seed(seed)
        model.train()
        losses = [step(loss, optimizer) for loss in model.further_losses(users)]
        model.eval()
        if not (loss := torch.stack(losses).mean()).isfinite():
            raise DivergedError(f"The loss is {loss.item()} on the new rows.")
        for parameter, earlier in zip(model.parameters(), before, strict=True):
            parameter.detach().lerp_(earlier, 1 - _KEPT_SHARE)
    return History(fit_seconds=time.perf_counter() - started)
