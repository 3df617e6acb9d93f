"""Amazon 2014's `image_features_*.b`: records of a 10-byte ASIN and 4,096 floats."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.sources.formats.blocks import pieces
from winnowrec.data_lake.sources.raw import Vectors

_WIDTH, _RECORDS_AT_ONCE = 4096, 1024
_RECORD = np.dtype([("asin", "S10"), ("vector", "<f4", _WIDTH)])


def check(path: Path) -> None:
    for records in _records(path):
        for asin in records["asin"][~np.isfinite(records["vector"]).all(axis=1)]:
            raise InputError(f"{path} holds NaN or infinity for {asin.decode()}. Fetch it again.")


def read(path: Path, item_ids: pl.Series) -> Vectors:
    places = {item_id.encode(): place for place, item_id in enumerate(item_ids)}
    vectors = np.zeros((len(item_ids), _WIDTH), np.float32)
    for records in _records(path):
        rows = np.array([places.get(asin, -1) for asin in records["asin"].tolist()])
        vectors[rows[rows >= 0]] = records["vector"][rows >= 0]
    if not vectors.any():
        raise InputError(f"{path} has features of none of the items. Is it of another category?")
    return vectors


def _records(path: Path) -> Iterator[NDArray[Any]]:
    for piece in pieces(path, _RECORDS_AT_ONCE * _RECORD.itemsize):
        records = np.frombuffer(piece, _RECORD, len(piece) // _RECORD.itemsize)
        if records.nbytes != len(piece) or not all(map(bytes.isalnum, records["asin"].tolist())):
            raise InputError(
                f"{path} is cut off, or is not records of an ASIN and {_WIDTH:,} floats. "
                "Fetch it again."
            )
        yield records
