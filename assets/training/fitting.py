"""One model on the lake's tables: train or refit it, score it, and write what came of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl
import torch
from safetensors.torch import load_file, save_file

from winnowrec.data_lake.prepare.event_log import user_or_guest
from winnowrec.data_lake.prepare.id_index import IdIndex
from winnowrec.data_lake.records.runs import RunRecord
from winnowrec.data_lake.records.stage_records import CandidateRecord
from winnowrec.data_lake.storage.store import WEIGHTS, Artifact
from winnowrec.models.device import computing, pick_device
from winnowrec.models.evaluation import ALL, Evaluator, Ranking, Scorer
from winnowrec.models.ranking.list_builder import ListBuilder
from winnowrec.models.recommenders.base import GradientRecommender, Recommender
from winnowrec.models.settings import Settings
from winnowrec.models.training import continuing
from winnowrec.models.training.trainer import Epoch, History, build, fit, refit, train

from .model_inputs import ModelInputs
from .progress import epoch_progress

_LEAST_KEPT_RANKS = 20
_PAIRED_METRICS = ("recall", "ndcg")


class Fitting:
    @computing()
    def __init__(
        self,
        model_type: type[Recommender[Any]],
        config: Settings,
        seed: int,
        artifacts: Mapping[str, Artifact],
        device: str,
        checkpoint: Path | None,
        label: str,
        log: Callable[[str], None],
    ) -> None:
        self.seed, self.checkpoint, self.label, self.log = seed, checkpoint, label, log
        self.inputs = ModelInputs(artifacts, pick_device(device))
        self.model = build(model_type, config, self.inputs.training_data, seed)
        self.history = History()

    @cached_property
    def validation(self) -> Evaluator:
        return self.inputs.evaluator("valid", self.model.predicts_ratings)

    @cached_property
    def _steering(self) -> Evaluator:
        model, whole = self.model, self.validation
        return model.steering(whole) if isinstance(model, GradientRecommender) else whole

    def train(self, watcher: Callable[[float], None] | None = None) -> None:
        """A watcher must see every epoch's validation score, so its run is never resumed."""
        checkpoint = None if watcher else self.checkpoint
        content = ", ".join(self.model.data.modalities) or "no item content"
        verb = "resuming" if checkpoint and checkpoint.exists() else "training"
        self.log(f"{self.label}: {verb} on {self.inputs.device} with {content}")
        with epoch_progress(self.label, getattr(self.model.config, "epochs", 0), self.log) as show:

            def report(epoch: Epoch) -> None:
                score = f"validation {self._steering.objective_name} {epoch.valid_score:.4f}"
                took = f"({epoch.train_seconds + epoch.eval_seconds:.1f} s)"
                show(epoch.epoch, f"epoch {epoch.epoch}, loss {epoch.loss:.4f}, {score} {took}")
                if watcher:
                    watcher(epoch.valid_score)

            self.history = train(self.model, self.validation, self.seed, checkpoint, report)

    def refit(self, validated: Artifact, epochs: int) -> None:
        """With no validation rows. `validated` is a run that had some, for its choices."""
        self.log(f"{self.label}: refitting on all rows")
        choices = load_file(validated.folder / WEIGHTS)
        self.history = refit(self.model, choices, epochs, self.seed, self.checkpoint)

    def train_further(self, parent: Artifact, its_items: IdIndex, events: pl.DataFrame) -> None:
        """From the weights of a run whose rows lacked these events."""
        self.log(f"{self.label}: continuing with {len(events):,} new rows")
        inputs, epochs = self.inputs, RunRecord.of(parent).best_epoch
        places = its_items.indices(inputs.items.ids).cast(pl.Int64).fill_null(-1)
        continuing.carry_over(self.model, load_file(parent.folder / WEIGHTS), places.to_torch())
        owners = events.filter("is_positive").select(user_or_guest(events.columns)).to_series()
        users = inputs.tensor(inputs.users.ids.is_in(owners.implode()).arg_true().cast(pl.Int64))
        # Other draws each day, and the same ones for the same rows.
        seed = self.seed + len(self.model.data.seen.columns)
        self.history = continuing.train_further(self.model, users, epochs, seed)

    def save_weights(self, folder: Path) -> None:
        save_file(self.model.state_dict(), folder / WEIGHTS)

    def summary(self) -> dict[str, Any]:
        """Its fields of a `RunRecord`."""
        return {
            "device": self.inputs.device.type,
            "threads": torch.get_num_threads(),
            "best_epoch": self.history.best_epoch,
            "seconds": self.history.seconds,
            "epochs": [asdict(epoch) for epoch in self.history.epochs],
        }

    @computing()
    @torch.no_grad()
    def validate(self, folder: Path) -> CandidateRecord:
        """Write each validation user's score by the ranking metric, for the model gate."""
        window = self.inputs.evaluator("valid").sampled()
        scores = window.scores(self.model.validation_scorer())
        pl.DataFrame({"score": scores.numpy(force=True)}).write_parquet(folder / "scores.parquet")
        self.save_weights(folder)
        return CandidateRecord(
            best_epoch=self.history.best_epoch,
            valid_score=scores.mean().item(),
            objective=window.objective_name,
        )

    def continue_from(self, run: Artifact) -> None:
        """Take the epochs of a run that had the very same ones, and do only what follows them."""
        self.model.load_state_dict(load_file(run.folder / WEIGHTS), strict=False)
        self.history = History([Epoch(**epoch) for epoch in RunRecord.of(run).epochs])
        fit(self.model, self.validation, self.history, self.seed, self.checkpoint)

    @computing()
    @torch.no_grad()
    def evaluate(
        self, folder: Path, run_id: str, cutoffs: Sequence[int], whole: bool
    ) -> dict[str, Any]:
        """The metrics, as a `RunRecord` has them. Writes each user's, and if `whole` the rest."""
        valid, test = self.validation, self.inputs.evaluator("test", self.model.predicts_ratings)
        evaluators, scorers = {"valid": valid, "test": test}, self._scorers()
        depth = max(_LEAST_KEPT_RANKS, *cutoffs)
        if scorers["valid"] is scorers["test"]:
            # Both splits have the training rows as the history, so a user has one list.
            both = torch.cat([valid.users, test.users]).unique()
            rankings = dict.fromkeys(evaluators, test.rank_parts(scorers["test"], depth, both))
        else:
            rankings = {s: each.rank_parts(scorers[s], depth) for s, each in evaluators.items()}
        users, lists = self.inputs.users_before("test"), rankings["test"][ALL].of(test.users)
        scored = IdIndex(users.ids.gather(lists.users.numpy(force=True)))
        tables = {"user_metrics": self._by_user(scored, test, lists, cutoffs)}
        if whole:
            self.save_weights(folder)
            tables["rankings"] = self.inputs.table_of_lists(scored, lists.items, lists.scores)
            if denoised := self.model.denoised_features():
                tables["denoised_features"] = self._vectors(denoised)
        for name, table in tables.items():
            table.with_columns(run_id=pl.lit(run_id)).write_parquet(folder / f"{name}.parquet")
        metrics = [
            {"split": split, "metric": metric, "k": k, "value": value}
            for split, evaluator in evaluators.items()
            for (metric, k), value in evaluator.metrics_of_parts(rankings[split], cutoffs).items()
        ] + [
            {"split": split, "metric": "rmse", "k": None, "value": rated.rmse(scorers[split])}
            for split, evaluator in evaluators.items()
            if (rated := evaluator.rated)
        ]
        score = valid.measure(scorers["valid"], rankings["valid"][ALL].of(valid.users))
        return {"valid_score": score, "objective": valid.objective_name, "metrics": metrics}

    def _scorers(self) -> dict[str, Scorer]:
        """By split; the very same one where both are scored alike."""
        model, valid = self.model, self.model.validation_scorer()
        if model.data.forecasting:
            test = ListBuilder(model).scorer(*self.inputs.histories_before("test"))
        else:
            is_plain = type(model).validation_scorer is Recommender.validation_scorer
            test = valid if is_plain else model.scorer()
        return {"valid": valid, "test": test}

    def _by_user(
        self, scored: IdIndex, test: Evaluator, ranking: Ranking, cutoffs: Sequence[int]
    ) -> pl.DataFrame:
        users = scored.ids.to_frame()
        return pl.concat(
            users.with_columns(metric=pl.lit(metric), k=k, value=values.numpy(force=True))
            for k in dict.fromkeys(cutoffs)
            for metric, values in test.per_user(ranking, k).items()
            if metric in _PAIRED_METRICS
        )

    def _vectors(self, by_modality: Mapping[str, torch.Tensor]) -> pl.DataFrame:
        return pl.concat(
            self.inputs.items.ids.to_frame()
            .with_columns(modality=pl.lit(modality), vector=vectors.numpy(force=True))
            .filter(vectors.any(dim=1).numpy(force=True))
            for modality, vectors in by_modality.items()
        )
