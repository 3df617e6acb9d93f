"""The base of rivals that need no epochs, and choose their hyperparameters on validation."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence

import torch
from scipy.sparse import csr_array
from torch import Tensor

from winnowrec.models.data import TrainingData
from winnowrec.models.evaluation import Evaluator
from winnowrec.models.recommenders.base import ConfigT, HistoryRecommender

_CHOOSING_USERS = 5000

Options = Mapping[str, Sequence[float]]


class Choosing(HistoryRecommender[ConfigT]):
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

    def fit(self, validation: Evaluator) -> None:
        """One hyperparameter after another, each with the best of those before it."""
        if not any(self._open.values()):
            return
        validation = validation.sampled(_CHOOSING_USERS)
        best = validation.measure(self.scorer())
        for name, values in self._open.items():
            kept = self.chosen(name)
            for value in values:
                self.get_buffer(name).fill_(value)
                if (score := validation.measure(self.scorer())) > best:
                    best, kept = score, value
            self.get_buffer(name).fill_(kept)

    def dense(self, scores: csr_array) -> Tensor:
        return torch.as_tensor(scores.toarray(), dtype=torch.float, device=self.data.device)
