"""Small networks that several models have in common."""

import math
from collections.abc import Sequence
from typing import Any, cast

import torch
from torch import Tensor, nn

from .data import TrainingData

_BYTE_VALUES = 256
_LEAST_LENGTH = 1e-12


class Dropout(nn.Module):
    """To the nearest 1/256. One random byte a value takes an eighth of the draws of torch's."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.lowest_kept = min(round(rate * _BYTE_VALUES), _BYTE_VALUES - 1)

    def forward(self, values: Tensor) -> Tensor:
        if not self.training or not self.lowest_kept:
            return values
        words = torch.empty(math.ceil(values.numel() / 8), dtype=torch.long, device=values.device)
        draws = words.random_(-(2**63), None).view(torch.uint8)[: values.numel()]
        kept = draws.ge_(self.lowest_kept).view(values.shape).to(values.dtype)
        return values * kept.mul_(_BYTE_VALUES / (_BYTE_VALUES - self.lowest_kept))


class Projections(nn.Module):
    """A linear map of each modality's frozen vectors. An item without the content stays zero."""

    def __init__(self, data: TrainingData, width: int) -> None:
        super().__init__()
        self.vectors = [modality.vectors for modality in data.modalities.values()]
        self.maps = nn.ParameterList(xavier(vectors.shape[1], width) for vectors in self.vectors)

    def forward(self, items: Tensor | None = None) -> list[Tensor]:
        """Of the given items, or of all."""
        return [
            (vectors if items is None else vectors.index_select(0, items)) @ weights
            for vectors, weights in zip(self.vectors, self.maps, strict=True)
        ]


class AttentionPool(nn.Module):
    """Each row's weighted mean over several views, with weights softmax(q · tanh(W view + b))."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(width, width)
        self.query = nn.Linear(width, 1, bias=False)

    def forward(self, views: Sequence[Tensor]) -> Tensor:
        # tanh(x) is 2 sigmoid(2x) - 1, which is three times faster; the weights absorb the rest.
        logits = torch.stack([self.query(self.hidden(view).sigmoid()) for view in views])
        return total([share * view for share, view in zip(logits.softmax(0), views, strict=True)])


def unit(rows: Tensor) -> Tensor:
    """`normalize`, in fewer passes backwards. A zero row stays zero and passes no gradient."""
    return cast(Tensor, _Unit.apply(rows))


class _Unit(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor) -> Tensor:
        lengths = torch.linalg.vector_norm(rows, dim=1, keepdim=True)
        scale = lengths.reciprocal().masked_fill_(lengths < _LEAST_LENGTH, 0)
        ctx.save_for_backward(units := rows * scale, scale)
        return cast(Tensor, units)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Tensor:
        (units, scale), gradient = ctx.saved_tensors, gradients[0]
        along = torch.linalg.vecdot(gradient, units).unsqueeze(1)
        return torch.addcmul(gradient, units, along, value=-1).mul_(scale)


def xavier(*shape: int) -> nn.Parameter:
    return nn.Parameter(nn.init.xavier_uniform_(torch.empty(shape)))


def total(terms: Sequence[Tensor]) -> Tensor:
    return sum(terms[1:], terms[0])
