"""blend: winnow and other signals propose items, and boosted trees order them.

docs/models.md has the whole.
"""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, Self, get_args

import numpy as np
import torch
from torch import Tensor

from winnowrec.models.data import TrainingData
from winnowrec.models.evaluation import Evaluator, Scorer
from winnowrec.models.histories import Histories
from winnowrec.models.ranking.top_items import DotProducts, Shortlisting
from winnowrec.models.recommenders.base import (
    BasketScorer,
    HistoryReader,
    HistoryScorer,
    Part,
    Recommender,
    scorer_of_rows,
)
from winnowrec.models.recommenders.baselines.sequential.sasrec import SASRec, SASRecConfig
from winnowrec.models.recommenders.winnow import Winnow, WinnowConfig
from winnowrec.models.settings import Range
from winnowrec.models.sparse import SparseMatrix
from winnowrec.models.training import trainer

from .candidates import FirstStage
from .cases import Cases
from .completion import completion
from .ranker import Ranker
from .scoring import Asked, two_stages
from .settings import BlendConfig, SignalName
from .signals.chosen import Signals
from .windows import earlier_windows

_MOST_FITTED_USERS = 40_000
_ENOUGH_USERS = 3000
# A sampled softmax leaves the time for a wider model.
_SEQUENCE = SASRecConfig(
    full_softmax_items=1, sampled_items=256, width=96, heads=3, batch_size=1024, patience=2
)


class Blend(Winnow, HistoryReader[WinnowConfig]):
    config_type = BlendConfig
    config: BlendConfig
    trains_as = "winnow"
    item_weights = (*Winnow.item_weights, "sequence.ids.weight", "sequence.bias")
    ablations = {
        **{f"w/o {name}": {"without_signals": (name,)} for name in get_args(SignalName)},
        "w/o trees": {"trees": 0},
    }
    grid = {"shortlist": (50, 100, 150, 300), "leaves": (8, 20, 48), "earlier_windows": (0, 2, 4)}
    space = {
        **Winnow.space,
        "leaves": Range(low=6, high=64, log=True),
        "tree_rate": Range(low=0.03, high=0.2, log=True),
    }
    sequence_epochs: Tensor

    def __init__(self, config: BlendConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.seed, self.signals, self.ranker = torch.initial_seed(), Signals(config, data), Ranker()
        self.sequence = self._new_sequence() if self.signals.wants_sequence else None
        self.register_buffer("sequence_epochs", torch.tensor(0))
        self.register_load_state_dict_pre_hook(  # type: ignore[no-untyped-call]
            lambda model, state, *_: model._shape_like(state)
        )

    def train(self, mode: bool = True) -> Self:
        self._forget_scorers()
        return super().train(mode)

    def parts(self) -> dict[str, Part]:
        return {"sequence": Part(self.sequence, self.sequence_epochs)} if self.sequence else {}

    def fit(self, validation: Evaluator) -> None:
        self._forget_scorers()
        random, found, names = np.random.default_rng(self.seed), [], list[str]()
        for stage, data, window in self._windows(validation.sampled(_MOST_FITTED_USERS)):
            histories = data.histories.take(window.users)
            for rows, find in stage.in_blocks(histories, stage.winnow.queries(histories.likes)):
                users, candidates = window.users[rows], find()
                names = names or list(candidates.columns)
                facts = users, window.hits(users, candidates.items), window.targets.lengths[users]
                owners, hits, targets = (each.numpy(force=True) for each in facts)
                found.append(Cases.by_fold(candidates, names, owners, hits, targets, random))
        config, folds = self.config, list(map(Cases.joined, zip(*found, strict=True)))
        del found, histories
        shape = {"num_leaves": config.leaves, "learning_rate": config.tree_rate}
        self.ranker.fit(folds, names, config.trees, seed=int(random.integers(1 << 30)), **shape)

    def refit(self, validated: Mapping[str, Tensor]) -> None:
        super().refit(validated)
        self._shape_like(validated)
        self.ranker.set_extra_state(validated["ranker._extra_state"])

    def scorer(self) -> Scorer:
        if not self.ranker.is_fitted:
            return scorer_of_rows(self.likeness_scorer(), self.data.likes)
        return HistoryReader.scorer(self)

    def validation_scorer(self) -> Scorer:
        if not self.ranker.is_fitted:
            return self.scorer()

        def asked(users: Tensor) -> Asked:
            return self.data.histories.take(users), users

        return self._two_stages().of(asked)

    def history_scorer(self) -> HistoryScorer:
        if not self.ranker.is_fitted:
            winnow = self.likeness_scorer()
            return lambda histories: winnow(histories.likes)
        return self._two_stages().of(lambda histories: (histories, None))

    def likeness_scorer(self) -> DotProducts[SparseMatrix]:
        return self._winnow if self.ranker.is_fitted else super().likeness_scorer()

    def basket_scorer(self) -> BasketScorer:
        score = self.history_scorer()
        return lambda baskets: score(Histories.of_likes(baskets, self.data.users))

    def completion_scorer(self) -> BasketScorer:
        return completion(self.data, self.likeness_scorer())

    def _new_sequence(self) -> SASRec:
        config = _SEQUENCE.model_copy(update={"epochs": self.config.epochs})
        return SASRec(config, self.data).to(self.data.device).eval()

    def _shape_like(self, state: Mapping[str, Tensor]) -> None:
        """A ranker needs the signals that it learned from, whatever more rows would choose."""
        self._forget_scorers()
        if (epochs := state.get("sequence_epochs")) is not None:
            self.sequence = (self.sequence or self._new_sequence()) if epochs else None

    @cached_property
    @torch.no_grad()
    def _winnow(self) -> DotProducts[SparseMatrix]:
        return super().likeness_scorer()

    @cached_property
    def _first_stage(self) -> FirstStage:
        """Kept, since in a large catalogue it takes hundreds of megabytes, and seconds to index."""
        sequence = self.sequence.basket_scorer() if self.sequence else None
        return self.signals.first_stage(self._winnow, sequence)

    def _forget_scorers(self) -> None:
        """Before the weights change."""
        for name in ("_winnow", "_first_stage"):
            vars(self).pop(name, None)

    def _two_stages(self) -> Shortlisting[Asked]:
        return two_stages(self._first_stage, self.ranker)

    def _windows(
        self, validation: Evaluator
    ) -> Iterator[tuple[FirstStage, TrainingData, Evaluator]]:
        """Each with a first stage that has not seen its targets."""
        yield self._first_stage, self.data, validation
        if len(validation.users) >= _ENOUGH_USERS:
            return
        # Models of the earliest moment serve the later ones as well as their own would.
        winnow = sequence = None
        for data, window in earlier_windows(self.data, self.config.earlier_windows):
            if winnow is None:
                winnow = self._trained(Winnow(self.config, data), window).likeness_scorer()
                if self.sequence:
                    earlier = self._trained(SASRec(self.sequence.config, data), window)
                    sequence = earlier.basket_scorer()
            yield Signals(self.config, data).first_stage(winnow, sequence), data, window

    def _trained[Model: Recommender[Any]](self, model: Model, window: Evaluator) -> Model:
        with torch.enable_grad():
            trainer.train(model.to(self.data.device), window, self.seed)
        return model
