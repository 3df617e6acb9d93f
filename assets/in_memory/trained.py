"""A trained model with all that it was made from, and the one file that keeps it."""

import io
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from zipfile import BadZipFile, ZipFile

import polars as pl
import safetensors.numpy
import safetensors.torch
from pydantic import BaseModel, ValidationError

from winnowrec.assets.training.model_inputs import ModelInputs
from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.sources.limits import require_expansion_within_limit
from winnowrec.data_lake.storage.files import write_atomically
from winnowrec.data_lake.storage.store import WEIGHTS
from winnowrec.data_lake.storage.tables import HeldTables
from winnowrec.models.device import computing, pick_device
from winnowrec.models.recommenders import registry
from winnowrec.models.recommenders.base import Recommender
from winnowrec.models.training.trainer import build

from .options import Options

FORMAT_VERSION = 1
GIVEN = "given"
"""The caller's `rows` as they were read, and the tables of `OwnIds`, by the ids' column."""
_RECORD, _PARTS, _ARRAYS = "record.json", "parts.json", "arrays.safetensors"


class FitRecord(BaseModel, frozen=True):
    model: str
    is_registered: bool
    """False for a class that the caller passed."""
    config: dict[str, Any]
    options: Options
    """For held-out rows."""
    best_epoch: int
    objective: str | None
    valid_score: float | None
    notes: list[str]


class _Part(BaseModel, ser_json_inf_nan="constants"):
    facts: dict[str, Any]
    tables: list[str]


class _Contents(BaseModel):
    format_version: int
    parts: dict[str, _Part] = {}


@dataclass(frozen=True)
class Trained:
    record: FitRecord
    parts: Mapping[str, HeldTables]
    """What `inputs` read, and `GIVEN`."""
    inputs: ModelInputs
    model: Recommender[Any]

    def save(self, path: Path) -> None:
        if path.is_dir():
            raise InputError(f"{path} is a folder. Name a file, such as model.zip.")
        parts = {n: _Part(facts=p.facts, tables=[*p.tables]) for n, p in self.parts.items()}
        with ZipFile(content := io.BytesIO(), "w") as file:
            contents = _Contents(format_version=FORMAT_VERSION, parts=parts)
            file.writestr(_PARTS, contents.model_dump_json())
            file.writestr(_RECORD, self.record.model_dump_json())
            file.writestr(WEIGHTS, safetensors.torch.save(self.model.state_dict()))
            for name, part in self.parts.items():
                file.writestr(f"{name}/{_ARRAYS}", safetensors.numpy.save(dict(part.arrays)))
                for table, rows in part.tables.items():
                    rows.write_parquet(written := io.BytesIO())
                    file.writestr(f"{name}/{table}.parquet", written.getvalue())
        write_atomically(path, content.getvalue())

    @classmethod
    @computing()
    def load(cls, path: Path, model_type: type[Recommender[Any]] | None, device: str) -> Self:
        try:
            with ZipFile(path) as file:
                require_expansion_within_limit(path, sum(one.file_size for one in file.infolist()))
                contents = _Contents.model_validate_json(file.read(_PARTS))
                if contents.format_version > FORMAT_VERSION:
                    raise InputError(f"{path} is from a later winnowrec. Upgrade this one.")
                record = FitRecord.model_validate_json(file.read(_RECORD))
                parts = {name: _read(file, name, part) for name, part in contents.parts.items()}
                weights = safetensors.torch.load(file.read(WEIGHTS))
        except (BadZipFile, KeyError, ValidationError, safetensors.SafetensorError) as error:
            raise InputError(f"{path} is damaged, or is not a saved model.") from error
        if not model_type and not record.is_registered:
            raise InputError(f"{path} needs its class: api.load(path, model={record.model})")
        model_type = model_type or registry.model_type(record.model)
        inputs = ModelInputs(parts, pick_device(device))
        try:
            config = model_type.config_type.model_validate(record.config)
            model = build(model_type, config, inputs.training_data, record.options.seed)
            model.load_state_dict(weights)
        except (ValidationError, RuntimeError) as error:
            raise InputError(
                f"{path} is not of {model_type.__name__} as it is now. Fit it again."
            ) from error
        return cls(record, parts, inputs, model)


def _read(file: ZipFile, name: str, part: _Part) -> HeldTables:
    tables = {table: pl.read_parquet(file.read(f"{name}/{table}.parquet")) for table in part.tables}
    return HeldTables(tables, part.facts, safetensors.numpy.load(file.read(f"{name}/{_ARRAYS}")))
