"""A caller's pandas, Polars or Arrow table."""

from pathlib import Path
from typing import Any, Protocol, runtime_checkable
from uuid import uuid4

import polars as pl

from winnowrec.data_lake.errors import InputError, naming_a_full_disk
from winnowrec.data_lake.storage.files import file_digest, flush


@runtime_checkable
class _ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


Frame = _ArrowStream | pl.LazyFrame


def as_polars(frame: Frame) -> pl.DataFrame:
    import pyarrow as pa

    try:
        if isinstance(frame, pl.DataFrame | pl.LazyFrame):
            return frame.lazy().collect()
        table: Any = frame
        if hasattr(table, "reset_index"):  # in pandas, the ids are often a named index
            names = [name for name in table.index.names if name and name not in table.columns]
            table = (table.reset_index(names) if names else table).reset_index(drop=True)
        return pl.DataFrame(pa.table(table))
    except (pa.ArrowException, pl.exceptions.PolarsError, ValueError) as error:
        raise InputError(f"The frame cannot be read as a table: {error}") from error


def store(frame: Frame, folder: Path, role: str) -> Path:
    """Under a name that tells its content, so that it overwrites nothing that is in use."""
    table, partial = as_polars(frame), folder / f".{uuid4().hex}"
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with naming_a_full_disk(folder):
            table.write_parquet(partial)
            flush(partial)
        return partial.replace(folder / f"{role}-{file_digest(partial)}.parquet")
    except pl.exceptions.PolarsError as error:
        raise InputError(f"The frame of {role} cannot be stored as Parquet: {error}") from error
    finally:
        partial.unlink(missing_ok=True)
