"""What the trainer and the evaluator ask of a model."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from winnowrec.models.data import TrainingData
from winnowrec.models.evaluation import Evaluator, Scorer
from winnowrec.models.histories import Histories
from winnowrec.models.ranking.top_items import DotProducts, Shortlisting
from winnowrec.models.settings import Fraction, Range, Settings
from winnowrec.models.sparse import SparseMatrix

BasketScorer = Callable[[SparseMatrix], Tensor]
"""Baskets × items to a fresh block of scores of that shape."""
HistoryScorer = Callable[[Histories], Tensor]
Ablations = Mapping[str, Mapping[str, Any]]
Grid = Mapping[str, Sequence[Any]]
Space = Mapping[str, Range | Sequence[Any]]


@dataclass(frozen=True)
class Part:
    """A model within a model, with epochs of its own."""

    model: "GradientRecommender[Any]"
    best_epoch: Tensor
    """The outer model's buffer that keeps it for a refit."""


class Recommender[ConfigT: Settings](nn.Module, ABC):
    """A model is whole given its config, its training data and its `state_dict`."""

    config_type: ClassVar[type[Settings]] = Settings
    reads_content: ClassVar[bool] = False
    """Whether `data.modalities` is filled, and so whether new features mean a new training."""
    reads_neighbours: ClassVar[bool] = False
    """Whether `data.user_neighbours` is filled."""
    predicts_ratings: ClassVar[bool] = False
    """Whether its scores are ratings. Where the data has any, it is then evaluated by RMSE too."""
    trains_as: ClassVar[str | None] = None
    """A model with the very same epochs, whose finished run this one may start from."""
    item_weights: ClassVar[tuple[str, ...]]
    """The entries of its `state_dict` that have a row for each item. A class that states them can
    continue on new rows, so no other entry may depend on which items or users there are."""
    uses_seed: ClassVar[bool] = True
    ablations: ClassVar[Ablations] = {}
    """The hyperparameters that switch off each part, by the variant's name."""
    grid: ClassVar[Grid] = {}
    """The values that `sensitivity` tries, for one hyperparameter at a time."""
    space: ClassVar[Space] = {}
    """What `tuning` chooses from."""

    def __init__(self, config: ConfigT, data: TrainingData) -> None:
        super().__init__()
        self.config = config
        self.data = data

    @classmethod
    def can_continue(cls) -> bool:
        """It is not inherited, since a subclass may add weights of any kind."""
        return "item_weights" in vars(cls)

    @abstractmethod
    def scorer(self) -> Scorer:
        """Called without gradients, once for each evaluation."""

    def validation_scorer(self) -> Scorer:
        """`scorer`, but without what `fit` learned from each user's own validation rows."""
        return self.scorer()

    def parts(self) -> dict[str, Part]:
        """By their attributes' names. They are trained after any epochs, and before `fit`."""
        return {}

    def fit(self, validation: Evaluator) -> None:
        """Work that needs no gradient, such as a choice on validation. It follows any epochs."""

    def left_to_validation(self) -> list[str]:
        """What only validation can settle. With nothing here, `refit` needs no validated run."""
        return [] if type(self).fit is Recommender.fit else ["what it fits after training"]

    def refit(self, validated: Mapping[str, Tensor]) -> None:
        """In place of `fit`, on more rows: take the choices from a validated run's `state_dict`."""
        for name, buffer in self.named_buffers():
            if name in validated and validated[name].shape == buffer.shape:
                buffer.copy_(validated[name])

    def denoised_features(self) -> dict[str, Tensor]:
        """Each modality's item vectors as the model has cleaned them, if it does."""
        return {}


def scorer_of_rows(score: BasketScorer, baskets: SparseMatrix) -> Scorer:
    """Dot products stay so, since `top_k` ranks those faster."""
    if isinstance(score, DotProducts):
        return replace(score, queries=lambda rows: score.queries(baskets.take(rows)))
    return lambda rows: score(baskets.take(rows))


def scorer_of_histories(score: HistoryScorer, histories: Histories) -> Scorer:
    if isinstance(score, Shortlisting):
        return score.of(histories.take)
    return lambda rows: score(histories.take(rows))


class BasketRecommender[ConfigT: Settings](Recommender[ConfigT]):
    """Scores from a history alone, so it serves baskets and users that it has never seen."""

    @abstractmethod
    def basket_scorer(self) -> BasketScorer: ...

    def history_scorer(self) -> HistoryScorer:
        score = self.basket_scorer()
        return lambda histories: score(histories.likes)

    def completion_scorer(self) -> BasketScorer:
        """Scores what else belongs in the same order as each basket."""
        return self.basket_scorer()

    def likeness_scorer(self) -> BasketScorer:
        """Says how much each like adds to a score, and which items are alike. It must be quick."""
        return self.basket_scorer()

    def scorer(self) -> Scorer:
        return scorer_of_rows(self.basket_scorer(), self.data.likes)


class HistoryReader[ConfigT: Settings](Recommender[ConfigT]):
    """Reads more of a history than its likes: its dislikes, ratings, times or neighbours."""

    @abstractmethod
    def history_scorer(self) -> HistoryScorer: ...

    def scorer(self) -> Scorer:
        return scorer_of_histories(self.history_scorer(), self.data.histories)


class HistoryRecommender[ConfigT: Settings](HistoryReader[ConfigT], BasketRecommender[ConfigT]):
    """Can do with the likes alone, so it serves baskets too."""

    def basket_scorer(self) -> BasketScorer:
        score = self.history_scorer()
        return lambda baskets: score(Histories.of_likes(baskets, self.data.users))


@dataclass(frozen=True)
class Taste:
    """The space that a search moves in."""

    genotypes: Tensor
    """Items × width."""
    reconstruct: Callable[[Histories, Tensor], Tensor]
    """Users × n items to the genotypes that those users' preferences make of them."""
    like_level: float = -math.inf
    """A score from here up predicts a like. By default, whatever is shown is predicted liked."""


class SearchableRecommender[ConfigT: Settings](BasketRecommender[ConfigT]):
    """Can be the surrogate of the adaptive search."""

    @abstractmethod
    def taste(self) -> Taste: ...


class TrainingConfig(Settings):
    """The trainer's hyperparameters; a model overrides the defaults that do not suit it."""

    epochs: PositiveInt = 300
    """The most passes over the training rows."""
    patience: PositiveInt = 10
    """Stop after this many epochs without a better validation score."""
    min_epochs: PositiveInt = 1
    """Never stop early before this epoch."""
    learning_rate: PositiveFloat = 0.01
    rate_decay: NonNegativeFloat = 0.0
    """Epoch n runs at the learning rate over n to this power."""
    weight_decay: NonNegativeFloat = 0.0
    """AdamW's decoupled decay."""
    averaging: Fraction = 0.0
    """Evaluate a moving average of the weights that keeps this share each epoch; 0 for none."""


class GradientRecommender[ConfigT: TrainingConfig](Recommender[ConfigT]):
    """Learns by gradient descent. Random draws use torch's generator, which the trainer seeds."""

    grid: ClassVar[Grid] = {"learning_rate": (0.001, 0.003, 0.01, 0.03)}
    space: ClassVar[Space] = {
        "learning_rate": Range(low=0.001, high=0.05, log=True),
        "weight_decay": Range(low=0.01, high=2.0, log=True),
    }

    def left_to_validation(self) -> list[str]:
        is_stated = "epochs" in self.config.model_fields_set
        return [*([] if is_stated else ["epochs"]), *super().left_to_validation()]

    def prepare(self, validation: Evaluator) -> None:
        """Called before the first epoch, and again on resuming."""

    def steering(self, validation: Evaluator) -> Evaluator:
        """What chooses the best epoch."""
        return validation

    @abstractmethod
    def losses(self) -> Iterator[Tensor]:
        """One epoch: the loss of each batch. The trainer takes a step after each."""

    def further_losses(self, users: Tensor) -> Iterator[Tensor]:
        """The epoch of a continued training, in which these users have new rows."""
        return self.losses()

    def rate_factor(self) -> float:
        """On the learning rate in `losses`, for a model that takes larger steps on more data."""
        return 1.0

    def optimizer(self) -> torch.optim.Optimizer:
        config = self.config
        return torch.optim.AdamW(
            self.parameters(), config.learning_rate, weight_decay=config.weight_decay, fused=True
        )
