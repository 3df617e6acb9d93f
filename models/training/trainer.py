"""The one trainer: early stopping on validation, weight averaging, checkpoints and resume."""

import json
import logging
import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from winnowrec.models.data import TrainingData
from winnowrec.models.device import computing
from winnowrec.models.errors import DivergedError
from winnowrec.models.evaluation import MOST_CHOOSING_USERS, Evaluator
from winnowrec.models.recommenders.base import GradientRecommender, Recommender
from winnowrec.models.settings import Settings

from . import checkpoints

# A checkpoint follows an epoch once this much work is at stake, so that short epochs stay fast.
CHECKPOINT_SECONDS = 10.0


@dataclass(frozen=True)
class Epoch:
    epoch: int
    loss: float
    train_seconds: float
    eval_seconds: float
    valid_score: float


@dataclass
class History:
    epochs: list[Epoch] = field(default_factory=list)
    fit_seconds: float = 0.0

    @property
    def seconds(self) -> float:
        """Of all training, with the validation that steered it."""
        return self.fit_seconds + sum(e.train_seconds + e.eval_seconds for e in self.epochs)

    @property
    def best_epoch(self) -> int:
        """The first with the best validation score; 0 for a model that has no epochs."""
        return max(self.epochs, key=lambda epoch: epoch.valid_score).epoch if self.epochs else 0


@computing()
def build[Model: Recommender[Any]](
    model_type: type[Model], config: Settings, data: TrainingData, seed: int
) -> Model:
    torch.manual_seed(seed)
    return model_type(config, data).to(data.device).eval()


@computing()
def train(
    model: Recommender[Any],
    validation: Evaluator,
    seed: int,
    checkpoint: Path | None = None,
    on_epoch: Callable[[Epoch], None] = lambda epoch: None,
) -> History:
    """Leave `model` with the weights of its best epoch. An existing checkpoint is resumed."""
    history = History()
    if isinstance(model, GradientRecommender):
        model.prepare(validation)
        steering = model.steering(validation).sampled()
        history = _Descent(model, seed).run(steering, checkpoint, on_epoch)
    fit(model, validation, history, seed, checkpoint)
    return history


@computing()
def refit(
    model: Recommender[Any],
    validated: Mapping[str, Tensor],
    epochs: int,
    seed: int,
    checkpoint: Path | None = None,
) -> History:
    """Train with no validation. `validated` is the state of a run with some, for its choices."""
    history = History()
    if isinstance(model, GradientRecommender):
        history = _Descent(model, seed, epochs).run(None, checkpoint, lambda epoch: None)
    with torch.no_grad():
        model.refit(validated)
    for name, part in model.parts().items():
        refit(part.model, {}, int(part.best_epoch), seed, _of_part(checkpoint, name))
    return history


@computing()
def fit(
    model: Recommender[Any],
    validation: Evaluator,
    history: History,
    seed: int,
    checkpoint: Path | None = None,
) -> None:
    """All that follows the model's own epochs."""
    started = time.perf_counter()
    for name, part in model.parts().items():
        logging.getLogger("winnowrec").info("Training its %s model, which can take minutes", name)
        trained = train(part.model, validation, seed, _of_part(checkpoint, name))
        part.best_epoch.fill_(trained.best_epoch)
    torch.manual_seed(seed)
    with torch.no_grad():
        model.fit(validation.sampled(MOST_CHOOSING_USERS))
    history.fit_seconds = time.perf_counter() - started


def _of_part(checkpoint: Path | None, name: str) -> Path | None:
    return checkpoint and checkpoint.with_stem(f"{checkpoint.stem}.{name}")


def step(loss: Tensor, optimizer: torch.optim.Optimizer) -> Tensor:
    torch.autograd.backward(loss)
    optimizer.step()
    optimizer.zero_grad()
    return loss.detach()


class _Descent:
    def __init__(self, model: GradientRecommender[Any], seed: int, epochs: int = 0) -> None:
        self.model, self.seed, self.epochs = model, seed, epochs or model.config.epochs
        self.optimizer = model.optimizer()
        self.rates = [group["lr"] * model.rate_factor() for group in self.optimizer.param_groups]
        self.weights = [parameter.detach() for parameter in model.parameters()]
        self.average = _copies(self.weights) if model.config.averaging else self.weights
        self.best = _copies(self.weights)
        self.history = History()

    def run(
        self,
        validation: Evaluator | None,
        checkpoint: Path | None,
        on_epoch: Callable[[Epoch], None],
    ) -> History:
        if checkpoint and (saved := checkpoints.load(checkpoint)):
            self._restore(*saved)
        saved_at = time.monotonic()
        while not self._finished():
            epoch = self._epoch(validation)
            if checkpoint and time.monotonic() - saved_at >= CHECKPOINT_SECONDS:
                self._save(checkpoint)
                saved_at = time.monotonic()
            on_epoch(epoch)
        _assign(self.weights, self.best)
        return self.history

    def _finished(self) -> bool:
        config, done = self.model.config, len(self.history.epochs)
        stalled = done >= config.min_epochs and done - self.history.best_epoch >= config.patience
        return bool(stalled or done >= self.epochs)

    def _epoch(self, validation: Evaluator | None) -> Epoch:
        number = len(self.history.epochs) + 1
        # A seed for each epoch makes a resumed run repeat, with no generator state to save.
        torch.manual_seed(hash((self.seed, number)))
        for group, rate in zip(self.optimizer.param_groups, self.rates, strict=True):
            group["lr"] = rate / number**self.model.config.rate_decay
        started = time.perf_counter()
        self.model.train()
        losses = [step(loss, self.optimizer) for loss in self.model.losses()]
        self.model.eval()
        loss = torch.stack(losses).mean().item()
        if not math.isfinite(loss):
            raise DivergedError(f"The loss is {loss} in epoch {number}. Lower learning_rate.")
        self._update_average(number)
        trained = time.perf_counter()
        with self._averaged(), torch.no_grad():
            # With no validation, the last epoch is the best.
            score = validation.measure(self.model.scorer()) if validation else number
        epoch = Epoch(number, loss, trained - started, time.perf_counter() - trained, score)
        self.history.epochs.append(epoch)
        if self.history.best_epoch == number:
            _assign(self.best, self.average)
        return epoch

    def _update_average(self, epoch: int) -> None:
        """Once an epoch, so that a step costs only what it touches. Early epochs fade faster."""
        if self.average is not self.weights:
            kept = min(self.model.config.averaging, (epoch - 1) / (epoch + 2))
            for average, weight in zip(self.average, self.weights, strict=True):
                average.lerp_(weight, 1 - kept)

    @contextmanager
    def _averaged(self) -> Iterator[None]:
        parameters = list(self.model.parameters())
        for parameter, average in zip(parameters, self.average, strict=True):
            parameter.data = average
        try:
            yield
        finally:
            for parameter, weight in zip(parameters, self.weights, strict=True):
                parameter.data = weight

    def _weight_sets(self) -> dict[str, list[Tensor]]:
        averaged = {} if self.average is self.weights else {"average": self.average}
        return {"weights": self.weights, "best": self.best, **averaged}

    def _save(self, path: Path) -> None:
        tensors = {
            f"{name}/{index}": tensor
            for name, weights in self._weight_sets().items()
            for index, tensor in enumerate(weights)
        }
        for index, state in self.optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer/{index}/{name}": tensor for name, tensor in state.items()}
        checkpoints.save(path, tensors, json.dumps(asdict(self.history)["epochs"]))

    def _restore(self, tensors: dict[str, Tensor], epochs: str) -> None:
        weight_sets = self._weight_sets()
        state: dict[int, dict[str, Tensor]] = {}
        self.history = History([Epoch(**row) for row in json.loads(epochs)])
        for key, tensor in tensors.items():
            group, index, *name = key.split("/")
            if group == "optimizer":
                state.setdefault(int(index), {})[name[0]] = tensor.clone()
            else:
                weight_sets[group][int(index)].copy_(tensor)
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": state})


def _copies(tensors: list[Tensor]) -> list[Tensor]:
    return [tensor.clone() for tensor in tensors]


def _assign(targets: list[Tensor], sources: list[Tensor]) -> None:
    for target, source in zip(targets, sources, strict=True):
        target.copy_(source)
