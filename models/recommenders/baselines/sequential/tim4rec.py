"""TiM4Rec: Fan et al., "An Efficient Sequential Recommendation Model Based on Time-Aware Structured
State Space Duality Model", 2024.

The state space is computed in its dual form, as a masked matrix product, which needs no kernel.
Shortcut: every place of a window is trained at once. So that none sees a later time, gaps are
log-scaled by constants and gated place by place, where the paper normalises over the window.
"""

from functools import partial

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn.functional import pad, silu, softplus

from winnowrec.models.data import TrainingData
from winnowrec.models.errors import ModelError
from winnowrec.models.histories import Histories
from winnowrec.models.layers import Dropout
from winnowrec.models.losses import softmax_loss
from winnowrec.models.recommenders.base import HistoryReader, HistoryScorer
from winnowrec.models.recommenders.sequential import SequentialConfig, SequentialRecommender
from winnowrec.models.sparse import SparseMatrix

_HEADS, _STATE_WIDTH, _CONVOLVED_PLACES = 4, 32, 4
_YEAR_SECONDS = 365 * 24 * 3600
_LOG_HOUR = 8.2


class TiM4RecConfig(SequentialConfig):
    layers: PositiveInt = 2
    time_aware: bool = True
    """False takes every gap between likes as equal."""


class _CausalConvolution(nn.Module):
    """Each channel alone, over a place and those just before it."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.convolution = nn.Conv1d(channels, channels, _CONVOLVED_PLACES, groups=channels)

    def forward(self, values: Tensor) -> Tensor:
        return silu(self.convolution(pad(values.mT, (_CONVOLVED_PLACES - 1, 0))).mT)


class _TimeAwareLayer(nn.Module):
    def __init__(self, config: TiM4RecConfig) -> None:
        super().__init__()
        width, inner = config.width, _HEADS * max(1, config.width // 2)
        self.convolved = [inner, _STATE_WIDTH, _STATE_WIDTH]
        self.parts = [inner, sum(self.convolved), _HEADS]
        self.expand, self.contract = nn.Linear(width, sum(self.parts)), nn.Linear(inner, width)
        self.convolve = _CausalConvolution(sum(self.convolved))
        self.convolve_gaps = nn.Sequential(_CausalConvolution(_HEADS), _CausalConvolution(_HEADS))
        self.gap_gate = nn.Linear(_HEADS, _HEADS)
        # Mamba's start: heads forget at very different speeds.
        self.step_bias = nn.Parameter(torch.logspace(-2.5, -1, _HEADS).expm1().log())
        self.log_decay = nn.Parameter(torch.linspace(1, 16, _HEADS).log())
        self.skip = nn.Parameter(torch.ones(_HEADS, 1))
        self.inner_norm, self.dropout = nn.RMSNorm(inner, eps=1e-5), Dropout(config.dropout)
        self.feed_forward = nn.Sequential(
            nn.Linear(width, 4 * width), nn.Hardswish(), self.dropout, nn.Linear(4 * width, width)
        )
        self.first_norm, self.second_norm = nn.LayerNorm(width), nn.LayerNorm(width)

    def forward(self, hidden: Tensor, gaps: Tensor) -> tuple[Tensor, Tensor]:
        gate, mixed, steps = self.expand(hidden).split(self.parts, 2)
        values, writes, reads = self.convolve(mixed).split(self.convolved, 2)
        values, felt = values.unflatten(2, (_HEADS, -1)), self.convolve_gaps(gaps)
        gaps = felt.lerp(gaps, self.gap_gate(gaps).sigmoid())
        steps = softplus(steps * gaps + self.step_bias)
        outputs = state_space(values, steps, self.log_decay.exp(), writes, reads)
        outputs = self.inner_norm((outputs + self.skip * values).flatten(2) * silu(gate))
        hidden = self.first_norm(hidden + self.dropout(self.contract(outputs)))
        hidden = self.second_norm(hidden + self.dropout(self.feed_forward(hidden)))
        return hidden, gaps


def state_space(
    values: Tensor, steps: Tensor, decay: Tensor, writes: Tensor, reads: Tensor
) -> Tensor:
    """y_t = C_t h_t, where h_t = exp(-decay Δ_t) h_t-1 + Δ_t B_t x_t, for each head.

    `values` is windows × places × heads × width, and `steps` windows × places × heads.
    """
    elapsed = (steps * decay).cumsum(1).mT
    mask = (elapsed.unsqueeze(2) - elapsed.unsqueeze(3)).clamp(max=0).exp().tril()
    weights = mask * (reads @ writes.mT).unsqueeze(1)
    return (weights @ (values * steps.unsqueeze(3)).transpose(1, 2)).transpose(1, 2)


class TiM4Rec(SequentialRecommender[TiM4RecConfig], HistoryReader[TiM4RecConfig]):
    config_type = TiM4RecConfig
    ablations = {"w/o time": {"time_aware": False}}

    def __init__(self, config: TiM4RecConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        seconds = data.like_seconds
        if seconds is None or seconds.max() < _YEAR_SECONDS:
            raise ModelError(
                "tim4rec needs the real time of each like, but these timestamps are missing or "
                "only count places. Use truthsr, which needs only their order."
            )
        self.gaps = self._gaps(data.likes.with_values(seconds))
        self.state_width = config.width
        self.ids = nn.Embedding(data.items, config.width)
        nn.init.normal_(self.ids.weight, std=0.02)
        self.enter = nn.Sequential(Dropout(config.dropout), nn.LayerNorm(config.width))
        self.layers = nn.ModuleList(_TimeAwareLayer(config) for _ in range(config.layers))

    def states(self, items: Tensor, entries: Tensor) -> Tensor:
        return self._states(self.gaps, items, entries)

    def loss(self, states: Tensor, following: Tensor) -> Tensor:
        items, device = self.data.items, self.data.device
        wanted = SparseMatrix.picking(following, items)
        unmasked = SparseMatrix.empty((len(states), items), device)
        return softmax_loss(states, self.ids.weight, states.new_zeros(items), wanted, unmasked)

    def history_scorer(self) -> HistoryScorer:
        def score(histories: Histories) -> Tensor:
            likes = histories.seconds.keep(histories.signs.values > 0)
            rows = torch.arange(len(likes), device=self.data.device)
            states_of = partial(self._states, self._gaps(likes))
            return self.latest_states(likes, rows, states_of) @ self.ids.weight.T

        return score

    def _gaps(self, seconds: SparseMatrix) -> Tensor:
        """Since the like before. A first like, and one without a time, follows at once."""
        gaps = seconds.values.diff(prepend=seconds.values[:1]).masked_fill_(seconds.places == 0, 0)
        scaled = gaps.nan_to_num().clamp(min=0).log1p().float() / _LOG_HOUR
        return scaled * self.config.time_aware + 1

    def _states(self, gaps: Tensor, items: Tensor, entries: Tensor) -> Tensor:
        hidden: Tensor = self.enter(self.ids(items))
        gaps = gaps[entries].unsqueeze(2).expand(-1, -1, _HEADS)
        for layer in self.layers:
            hidden, gaps = layer(hidden, gaps)
        return hidden
