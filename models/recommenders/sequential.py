"""What models share that read a history in order and predict each next like."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from winnowrec.models.data import TrainingData
from winnowrec.models.errors import ModelError
from winnowrec.models.settings import Fraction
from winnowrec.models.sparse import SparseMatrix

from .base import GradientRecommender, TrainingConfig

_LEAST_STEPS = 16
_SCORED_WINDOWS = 512

States = Callable[[Tensor, Tensor], Tensor]


class SequentialConfig(TrainingConfig):
    width: PositiveInt = 64
    """The length of an embedding."""
    window: PositiveInt = 50
    """The most likes that a prediction looks back on."""
    batch_size: PositiveInt = 1024
    """Predicted likes in a step, or a sixteenth of all if that is less."""
    dropout: Fraction = 0.2
    learning_rate: PositiveFloat = 0.003
    weight_decay: NonNegativeFloat = 0.1
    averaging: Fraction = 0.5


@dataclass(frozen=True)
class Windows:
    """Runs of likes, oldest first. Each is padded at its end, which a causal network never sees."""

    entries: Tensor
    """Windows × places: entries of the likes."""
    lengths: Tensor

    @classmethod
    def of(cls, starts: Tensor, lengths: Tensor) -> "Windows":
        places = torch.arange(int(lengths.max()), device=starts.device)
        return cls(starts.unsqueeze(1) + places.minimum(lengths.unsqueeze(1) - 1), lengths)

    @property
    def filled(self) -> Tensor:
        places = torch.arange(self.entries.shape[1], device=self.entries.device)
        return places < self.lengths.unsqueeze(1)


class SequentialRecommender[ConfigT: SequentialConfig](GradientRecommender[ConfigT]):
    state_width: int

    def __init__(self, config: ConfigT, data: TrainingData) -> None:
        super().__init__(config, data)
        name = type(self).__name__.lower()
        if not data.forecasting:
            raise ModelError(
                f"{name} reads each history in order, so a split that is not by time would show "
                "it the future. Set split to user-time, time or leave-last-out."
            )
        if data.likes.lengths.max() < 2:
            raise ModelError(f"{name} learns what is liked next, but no user has two likes.")

    @abstractmethod
    def states(self, items: Tensor, entries: Tensor) -> Tensor:
        """Windows × places × state_width, each from its like and the earlier ones alone."""

    @abstractmethod
    def loss(self, states: Tensor, following: Tensor) -> Tensor: ...

    def loss_at(self, states: Tensor, entries: Tensor) -> Tensor:
        """Of predicting the likes at these entries, each from its state."""
        return self.loss(states, self.data.likes.columns[entries])

    def is_read(self, ahead: Tensor) -> Tensor:
        """Marks this epoch's windows, from how many likes follow the start of each."""
        return ahead > 0

    def losses(self) -> Iterator[Tensor]:
        likes = self.data.likes
        for windows in self._batches():
            entries, filled = windows.entries, windows.filled
            states = self.states(likes.columns[entries], entries)
            yield self.loss_at(states[filled], entries[filled] + 1)

    def latest_states(
        self, likes: SparseMatrix, rows: Tensor, states_of: States | None = None
    ) -> Tensor:
        """After the last like of each of these rows; zero for a row with none.

        `states_of` replaces a `states` that takes its entries to be those of the training likes.
        """
        lengths = likes.lengths[rows].clamp(max=self.config.window)
        starts, order = likes.offsets[rows + 1] - lengths, lengths.argsort(stable=True)
        found = torch.zeros(len(rows), self.state_width, device=rows.device)
        for part in filter(len, order[lengths[order] > 0].split(_SCORED_WINDOWS)):
            entries = Windows.of(starts[part], lengths[part]).entries
            states = (states_of or self.states)(likes.columns[entries], entries)
            found[part] = states[torch.arange(len(part), device=part.device), lengths[part] - 1]
        return found

    def _batches(self) -> list[Windows]:
        """Each like but a history's last is read once. Windows of like length go together."""
        likes, size = self.data.likes, self.config.window
        ahead = likes.lengths[likes.rows] - 1 - likes.places
        starts = ((ahead > 0) & ((ahead % size == 0) | (likes.places == 0))).nonzero().flatten()
        starts = starts[self.is_read(ahead[starts])]
        starts = starts[torch.randperm(len(starts), device=starts.device)]
        lengths, order = ((ahead[starts] - 1) % size + 1).sort(stable=True)
        budget = max(1, min(self.config.batch_size, int(lengths.sum()) // _LEAST_STEPS))
        counts = (lengths.cumsum(0) // budget).unique_consecutive(return_counts=True)[1].tolist()
        batches = list(map(Windows.of, starts[order].split(counts), lengths.split(counts)))
        return [batches[place] for place in torch.randperm(len(batches)).tolist()]
