"""What a model may learn from: training rows and item content, by index."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from .sparse import SparseMatrix


@dataclass(frozen=True)
class Modality:
    """One kind of item content."""

    vectors: Tensor
    """A unit row for each item; zero where the item lacks this content."""
    neighbours: SparseMatrix
    """Each item's nearest other items, nearest first, with their cosines."""

    @property
    def present(self) -> Tensor:
        return self.vectors.any(dim=1)


@dataclass(frozen=True)
class TrainingData:
    """Holds no validation or test row, so a model cannot see one."""

    likes: SparseMatrix
    """Users × items: the positive rows, each user's oldest first."""
    seen: SparseMatrix
    """Users × items: all rows, dislikes too. These are never ranked."""
    modalities: dict[str, Modality] = field(default_factory=dict)
    forecasting: bool = False
    """Whether the rows to predict come later in time than these."""

    @property
    def users(self) -> int:
        return len(self.likes)

    @property
    def items(self) -> int:
        return self.likes.width

    @property
    def device(self) -> torch.device:
        return self.likes.columns.device
