"""The base of rivals that need no epochs, and choose their hyperparameters on validation."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from copy import deepcopy

import torch
from torch import Tensor

from winnowrec.models.data import TrainingData
from winnowrec.models.evaluation import Evaluator
from winnowrec.models.recommenders.base import HistoryRecommender
from winnowrec.models.settings import Settings

_CHOOSING_USERS = 5000

Options = Mapping[str, Sequence[float]]


class Choosing[ConfigT: Settings](HistoryRecommender[ConfigT]):
    """Each choice is a buffer with its hyperparameter's name, so that `refit` copies it."""

    uses_seed = False

    def __init__(self, config: ConfigT, data: TrainingData) -> None:
        super().__init__(config, data)
        self._open: dict[str, Sequence[float]] = {}
        for name, values in self.options().items():
            given = getattr(config, name)
            first, *self._open[name] = values if given is None else [given]
            self.register_buffer(name, torch.tensor(first, dtype=torch.double))

    @abstractmethod
    def options(self) -> Options:
        """What is tried for each hyperparameter that is not set. The first value wins a tie."""

    def chosen(self, name: str) -> float:
        return self.get_buffer(name).item()

    def solve(self) -> None:
        """Fill any other buffers to suit the choices."""

    def fit(self, validation: Evaluator) -> None:
        """One hyperparameter after another, each with the best of those before it."""
        self.solve()
        if not any(self._open.values()):
            return
        validation = validation.sampled(_CHOOSING_USERS)
        best, kept = validation.measure(self.scorer()), deepcopy(self.state_dict())
        for name, values in self._open.items():
            for value in values:
                self.get_buffer(name).fill_(value)
                self.solve()
                if (score := validation.measure(self.scorer())) > best:
                    best, kept = score, deepcopy(self.state_dict())
            self.load_state_dict(kept)

    def left_to_validation(self) -> list[str]:
        return [name for name, others in self._open.items() if others]

    def refit(self, validated: Mapping[str, Tensor]) -> None:
        super().refit(validated)
        self.solve()
