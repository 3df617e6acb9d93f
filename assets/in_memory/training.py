"""Train on a caller's rows: as a champion is, or with their validation rows, as a run is."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import polars as pl
import torch

from winnowrec.assets.cache.settings import ChampionSettings
from winnowrec.assets.training.evaluating import for_choosing
from winnowrec.assets.training.model_inputs import ModelInputs
from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.gate.windows import with_window
from winnowrec.data_lake.prepare.catalogue import catalogue, in_stock, item_tables
from winnowrec.data_lake.prepare.event_log import EventLog
from winnowrec.data_lake.prepare.event_splits import method_behind
from winnowrec.data_lake.prepare.interactions import Prepared
from winnowrec.data_lake.prepare.summaries import all_training, summaries, summarised_again
from winnowrec.data_lake.records.stage_records import SplitRecord
from winnowrec.data_lake.sources.raw import completed
from winnowrec.data_lake.storage.tables import HeldTables
from winnowrec.models.device import computing, pick_device
from winnowrec.models.recommenders.base import Recommender
from winnowrec.models.recommenders.rating import gives_ratings
from winnowrec.models.settings import Settings
from winnowrec.models.training import trainer

from .content import Content, user_graph
from .notes import notes
from .options import Options
from .own_ids import OwnIds
from .rows import Rows, labelled, prepared
from .trained import GIVEN, FitRecord, Trained

_log = logging.getLogger("winnowrec")
_OF_A_SPLIT = {"split", "shares", "split_seed"}


class _Chosen(NamedTuple):
    best_epoch: int
    objective: str | None = None
    valid_score: float | None = None


_Fitted = tuple[dict[str, HeldTables], ModelInputs, Recommender[Any], _Chosen]


@dataclass(frozen=True)
class Training:
    name: str
    model_type: type[Recommender[Any]]
    is_registered: bool
    options: Options
    rows: Rows
    valid: Rows | None
    content: Content
    validates: bool

    @computing()
    def run(self) -> Trained:
        config = self.options.of_stage(self.name, self.model_type.config_type)
        parts, inputs, model, chosen = (self._validated if self.validates else self._once)(config)
        record = FitRecord(
            model=self.name,
            is_registered=self.is_registered,
            config=config.model_dump(mode="json"),
            options=self.rows.for_later_frames(self.options),
            notes=list(notes(self.rows, self._prepared.record, inputs)),
            **chosen._asdict(),
        )
        return Trained(record, parts | {GIVEN: self._given()}, inputs, model)

    def _validated(self, config: Settings) -> _Fitted:
        split = self._given_split() if self._has_valid else self._window_split()
        content, seed = self._content(split), self.options.seed
        parts, inputs, model = self._built(config, split, content)
        validation = inputs.evaluator("valid", gives_ratings(model))
        history = trainer.train(model, validation, seed, on_epoch=_report)
        with torch.no_grad():
            validation = for_choosing(model, validation)
            score = validation.sampled().measure(model.validation_scorer())
        if not self._has_valid:
            choices = model.state_dict()
            parts, inputs, model = self._built(config, self._everything(), content)
            trainer.refit(model, choices, history.best_epoch, seed)
        return parts, inputs, model, _Chosen(history.best_epoch, validation.objective_name, score)

    def _once(self, config: Settings) -> _Fitted:
        if self._has_valid:
            raise InputError("With validate=False, validation rows would do nothing.")
        rows = self._everything()
        parts, inputs, model = self._built(config, rows, self._content(rows))
        if left := model.left_to_validation():
            raise InputError(
                f"{self.name} needs validation for {' and '.join(left)}. With validate=False, "
                "the settings must leave nothing to choose."
            )
        history = trainer.refit(model, {}, 0, self.options.seed)
        return parts, inputs, model, _Chosen(history.best_epoch)

    @cached_property
    def _labelled(self) -> pl.DataFrame:
        """With any `text`. Rows that the caller has marked test are left out."""
        rows = self.rows.with_texts
        rows = rows.filter(pl.col("split").ne_missing("test"))
        if self.valid:
            valid = self.valid.apart_from(rows, self.options)
            return pl.concat([labelled(rows, "train"), labelled(valid, "valid")], how="diagonal")
        has_valid = (rows["split"] == "valid").any()
        return rows if has_valid else labelled(rows, None)

    @property
    def _has_valid(self) -> bool:
        return bool(self._labelled["split"].count())

    @cached_property
    def _prepared(self) -> Prepared:
        rows = self._labelled.drop("text", strict=False)
        if self._has_valid:
            return prepared(rows, self.options, ("train", "valid"), split="given")
        for name in sorted(self.options.interactions.model_fields_set & _OF_A_SPLIT):
            raise InputError(f"The setting {name} would do nothing here. It is api.split's.")
        method = "random" if rows["timestamp"].has_nulls() else None
        return prepared(rows, self.options, ("train",), split=method)

    @property
    def _events(self) -> pl.DataFrame:
        return self._prepared.tables["events"]

    @property
    def _rules(self) -> SplitRecord:
        return SplitRecord.model_validate(self._prepared.record.model_dump())

    def _given_split(self) -> HeldTables:
        method = self.options.interactions.split or method_behind(self._events)
        rules = self._rules.model_copy(update={"split_method": method})
        return HeldTables(summarised_again(self._events, rules), rules.model_dump())

    @cached_property
    def _window(self) -> tuple[EventLog, SplitRecord]:
        least = self.options.of_stage("champion", ChampionSettings).window_users
        log = EventLog.within_splits(self._events)
        return with_window(log, self._rules, least, self.options.interactions.allow_repeats)

    def _window_split(self) -> HeldTables:
        log, rules = self._window
        return HeldTables(summaries(log, rules), rules.model_dump())

    def _everything(self) -> HeldTables:
        """All rows as training rows. The window has decided whether repeats count."""
        log, rules = self._window
        return HeldTables(all_training(log, rules), rules.model_dump())

    @cached_property
    def _items(self) -> HeldTables:
        listed, sold = self.rows.raw.items, self._prepared.tables["interactions"]["item_id"]
        items = catalogue(
            listed.drop("available"), sold, keep_unsold=self._prepared.record.core == 1
        )
        available = in_stock(listed) if self.rows.source.tells_stock else pl.lit(True)
        return HeldTables(item_tables(items.with_columns(available=available)))

    def _content(self, split: HeldTables) -> dict[str, HeldTables]:
        """No review is read that either split holds out."""
        if not self.model_type.reads_content:
            return {}
        pair, rows = ["user_id", "item_id"], self._prepared.tables["interactions"]
        trained = split.tables["interactions"].filter(split="train")
        rows = rows.filter(split="train").join(trained, pair, "semi", maintain_order="left")
        texts = completed(self._labelled, pl.Schema({"text": pl.String}))["text"].cast(pl.String)
        reviews = rows.select(*pair, text=texts.gather(rows["source_row"]))
        return self.content.tables(self._items.read("items"), reviews, self.options)

    def _built(
        self, config: Settings, rows: HeldTables, content: Mapping[str, HeldTables]
    ) -> tuple[dict[str, HeldTables], ModelInputs, Recommender[Any]]:
        options, kind = self.options, self.model_type
        parts = {"interactions": rows, "items": self._items, **content}
        if kind.reads_neighbours:
            parts["user_neighbours"] = user_graph(rows, options)
        inputs = ModelInputs(parts, pick_device(options.device))
        return parts, inputs, trainer.build(kind, config, inputs.training_data, options.seed)

    def _given(self) -> HeldTables:
        sources = [rows.source for rows in (self.rows, self.valid) if rows]
        users = (s.given("interactions", c) for c in ("user_id", "session_id") for s in sources)
        items = (s.given(role, "item_id") for role in ("interactions", "items") for s in sources)
        ids = {
            "user_id": OwnIds.of(self._prepared.tables["interactions"]["user_id"], users),
            "item_id": OwnIds.of(self._items.read("ids").to_series(), items),
        }
        rows = self._labelled.drop("text", strict=False)
        return HeldTables({"rows": rows} | {name: own.table for name, own in ids.items()})


def _report(epoch: trainer.Epoch) -> None:
    _log.info(f"Epoch {epoch.epoch}: loss {epoch.loss:.4f}, validation {epoch.valid_score:.4f}")
