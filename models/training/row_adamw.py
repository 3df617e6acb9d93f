"""AdamW that updates only the rows which a sparse gradient names."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw

_BLOCK_ROWS = 1024


class RowAdamW(torch.optim.Optimizer):
    """Equal to AdamW for a dense gradient. torch's SparseAdam has no decay, and is not fused."""

    def __init__(self, parameters: Iterable[Any], rate: float, weight_decay: float) -> None:
        super().__init__(parameters, {"lr": rate, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is not None:
                    self._update(parameter, parameter.grad, group["lr"], group["weight_decay"])

    def _update(self, parameter: Tensor, gradient: Tensor, rate: float, decay: float) -> None:
        state = self.state[parameter]
        if not state:
            state["mean"], state["square"] = (torch.zeros_like(parameter) for _ in range(2))
            state["steps"] = parameter.new_zeros(())
        tables = [parameter, state["mean"], state["square"]]

        def update(parts: list[Tensor], gradient: Tensor) -> None:
            weights, mean, square = ([part] for part in parts)
            adamw(
                weights, [gradient], mean, square, [], [state["steps"].clone()], fused=True,
                amsgrad=False, beta1=0.9, beta2=0.999, lr=rate, weight_decay=decay, eps=1e-8,
                maximize=False,
            )  # fmt: skip

        if gradient.is_sparse:
            for rows, values in _blocks(gradient):
                parts = [table.index_select(0, rows) for table in tables]
                update(parts, values)
                for table, part in zip(tables, parts, strict=True):
                    table.index_copy_(0, rows, part)
        else:
            update(tables, gradient)
        state["steps"] += 1


def _blocks(gradient: Tensor) -> Iterable[tuple[Tensor, Tensor]]:
    """Distinct rows and their gradients, few enough at a time to stay in the cache."""
    # Autograd drops the mark of a coalesced tensor, and coalescing again would copy it.
    if not (gradient._indices()[0].diff() > 0).all():
        gradient = gradient.coalesce()
    rows, values = gradient._indices()[0], gradient._values()
    size = _BLOCK_ROWS if gradient.is_cpu else max(len(rows), 1)
    return zip(rows.split(size), values.split(size), strict=True)
