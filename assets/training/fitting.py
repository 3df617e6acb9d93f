"""Train a model on the lake's tables, score the test split once, and write what came of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import polars as pl
import torch
from safetensors.torch import load_file, save_file

from winnowrec.data_lake.storage.store import WEIGHTS, Artifact, Facts
from winnowrec.models.device import computing, pick_device
from winnowrec.models.evaluation import Evaluator, Ranking
from winnowrec.models.ranking.list_builder import ListBuilder
from winnowrec.models.recommenders.base import Recommender
from winnowrec.models.settings import Settings
from winnowrec.models.training.trainer import Epoch, History, build, fit, train

from .model_inputs import ModelInputs

_LEAST_KEPT_RANKS = 20
_PAIRED_METRICS = ("recall", "ndcg")


def described(epoch: Epoch, validation: Evaluator) -> str:
    seconds = epoch.train_seconds + epoch.eval_seconds
    score = f"{validation.objective_name} {epoch.valid_score:.4f}"
    return f"epoch {epoch.epoch}, loss {epoch.loss:.4f}, validation {score} ({seconds:.1f} s)"


class Fitting:
    @computing()
    def __init__(
        self,
        run_id: str,
        model_type: type[Recommender[Any]],
        config: Settings,
        seed: int,
        artifacts: Mapping[str, Artifact],
        device: str,
    ) -> None:
        self.run_id, self.seed = run_id, seed
        self.inputs = ModelInputs(artifacts, pick_device(device))
        self.model = build(model_type, config, self.inputs.training_data, seed)
        self.validation = self.inputs.evaluator("valid", model_type.predicts_ratings)
        self.history = History()

    def train(
        self,
        checkpoint: Path | None,
        log: Callable[[str], None],
        watcher: Callable[[float], None] | None,
    ) -> None:
        def report(epoch: Epoch) -> None:
            log(described(epoch, self.validation))
            if watcher:
                watcher(epoch.valid_score)

        content = ", ".join(self.model.data.modalities) or "no item content"
        verb = "resuming" if checkpoint and checkpoint.exists() else "training"
        log(f"{verb} on {self.inputs.device} with {content}")
        self.history = train(self.model, self.validation, self.seed, checkpoint, report)

    @torch.no_grad()
    def continue_from(self, run: Artifact) -> None:
        """Take the epochs of a run that had the very same ones, and do only what follows them."""
        self.model.load_state_dict(load_file(run.folder / WEIGHTS), strict=False)
        self.history = History([Epoch(**epoch) for epoch in run.facts["epochs"]])
        fit(self.model, self.validation, self.history)

    @computing()
    @torch.no_grad()
    def finish(self, folder: Path, cutoffs: Sequence[int], *, whole: bool) -> Facts:
        """Write each user's scores, and if `whole` the rest. Returns its part of the record."""
        scorer, depth = self.model.scorer(), max(_LEAST_KEPT_RANKS, *cutoffs)
        test = self.inputs.evaluator("test", self.model.predicts_ratings)
        evaluators = {"valid": self.validation, "test": test}
        scorers = dict.fromkeys(evaluators, scorer)
        if self.model.data.forecasting:
            scorers["test"] = ListBuilder(self.model).scorer(*self.inputs.histories_before("test"))
            rankings = {split: evaluators[split].rank(scorers[split], depth) for split in scorers}
        else:
            # Both splits have the training rows as the history, so a user has one list.
            users = torch.cat([self.validation.users, test.users]).unique()
            lists = test.rank(scorer, depth, users)
            rankings = {split: lists.of(evaluator.users) for split, evaluator in evaluators.items()}
        by_user = self._by_user(test, rankings["test"], cutoffs)
        self._write(by_user, folder / "user_metrics.parquet")
        if whole:
            self._write(self._lists(rankings["test"]), folder / "rankings.parquet")
            if denoised := self.model.denoised_features():
                self._write(self._vectors(denoised), folder / "denoised_features.parquet")
            save_file(self.model.state_dict(), folder / WEIGHTS)
        return {
            "device": self.inputs.device.type,
            "threads": torch.get_num_threads(),
            "best_epoch": self.history.best_epoch,
            "valid_score": self.validation.measure(scorer, rankings["valid"]),
            "seconds": self.history.seconds,
            "epochs": [asdict(epoch) for epoch in self.history.epochs],
            "metrics": [
                {"split": split, "metric": metric, "k": k, "value": value}
                for split, evaluator in evaluators.items()
                for (metric, k), value in evaluator.metrics(rankings[split], cutoffs).items()
            ]
            + [
                {"split": split, "metric": "rmse", "k": None, "value": rated.rmse(scorers[split])}
                for split, evaluator in evaluators.items()
                if (rated := evaluator.rated)
            ],
        }

    def _by_user(self, test: Evaluator, ranking: Ranking, cutoffs: Sequence[int]) -> pl.DataFrame:
        users = self._user_ids(ranking).to_frame()
        return pl.concat(
            users.with_columns(metric=pl.lit(metric), k=k, value=values.numpy(force=True))
            for k in dict.fromkeys(cutoffs)
            for metric, values in test.per_user(ranking, k).items()
            if metric in _PAIRED_METRICS
        )

    def _write(self, table: pl.DataFrame, path: Path) -> None:
        table.with_columns(run_id=pl.lit(self.run_id)).write_parquet(path)

    def _lists(self, ranking: Ranking) -> pl.DataFrame:
        return self.inputs.table_of_lists(self._user_ids(ranking), ranking.items, ranking.scores)

    def _user_ids(self, ranking: Ranking) -> pl.Series:
        return self.inputs.users_before("test").gather(ranking.users.numpy(force=True))

    def _vectors(self, by_modality: Mapping[str, torch.Tensor]) -> pl.DataFrame:
        return pl.concat(
            self.inputs.item_ids.to_frame()
            .with_columns(modality=pl.lit(modality), vector=vectors.numpy(force=True))
            .filter(vectors.any(dim=1).numpy(force=True))
            for modality, vectors in by_modality.items()
        )
