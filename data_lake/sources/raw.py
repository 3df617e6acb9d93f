"""The one shape that every reader gives."""

import gzip
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, TextIO

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ..errors import InputError
from ..splits import SPLITS

INTERACTIONS = pl.Schema(
    {
        "user_id": pl.String(),
        "item_id": pl.String(),
        "rating": pl.Float64(),
        "timestamp": pl.Datetime("us"),
        "text": pl.String(),
        "split": SPLITS,
    }
)
ITEMS = pl.Schema(
    {
        "item_id": pl.String(),
        "title": pl.String(),
        "description": pl.String(),
        "brand": pl.String(),
        "categories": pl.List(pl.String),
        "image": pl.String(),
    }
)


@dataclass(frozen=True)
class RawData:
    interactions: pl.DataFrame
    """In the file's order, repeats and all."""
    items: pl.DataFrame
    """One row an item."""
    vectors: dict[str, NDArray[np.float32]] = field(default_factory=dict)
    """Features that came ready-made, by modality; a row for each of `items`."""
    friends: pl.DataFrame | None = None
    """user_id and friend_id."""


class Source(ABC):
    """The files of one dataset."""

    kind: ClassVar[str]
    is_dump: ClassVar[bool] = True
    """A published dump or benchmark takes the papers' defaults."""
    lists_unsold_items: ClassVar[bool] = True
    """False where the items file covers far more than this dataset."""

    files: dict[str, Path]
    """Every file that `read` opens, by its role."""
    pictures: Path | None = None

    @abstractmethod
    def read(self) -> RawData: ...


def conform(frame: pl.DataFrame, schema: pl.Schema) -> pl.DataFrame:
    """Exactly the schema's columns; an absent one is null."""
    absent = [pl.lit(None).alias(name) for name in schema if name not in frame.columns]
    return frame.with_columns(absent).select(schema.names()).cast(schema).head(len(frame))


def one_row_an_item(items: pl.DataFrame) -> pl.DataFrame:
    return conform(items, ITEMS).unique("item_id", keep="last", maintain_order=True)


def blank_as_null(text: pl.Expr) -> pl.Expr:
    return text.str.strip_chars().replace("", None)


def open_text(path: Path) -> TextIO:
    if path.suffix.lower() == ".gz":
        return gzip.open(path, "rt", encoding="utf-8-sig")
    return path.open(encoding="utf-8-sig")


def read_json_lines(path: Path, **options: Any) -> pl.DataFrame:
    """From an open file, because Polars would take brackets in a path for a pattern."""
    with path.open("rb") as file:
        return pl.read_ndjson(file, **options)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name the file in any failure to read it."""
    try:
        yield
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8, plain or gzip.") from error
    except (OSError, EOFError, ValueError, zlib.error, pl.exceptions.PolarsError) as error:
        cause = str(error).splitlines()[0].rstrip(".")
        raise InputError(
            f"Cannot read {path}: {cause}. Mend the file or fetch it again."
        ) from error


def refuse_rows(path: Path, rows: pl.DataFrame, bad: pl.Series, column: str, problem: str) -> None:
    """Stop at the first of the rows marked `bad`; their column `row` numbers them for people."""
    if bad.any():
        first = rows.filter(bad).row(0, named=True)
        value = "" if first[column] is None else f" {str(first[column])[:60]!r}"
        others = f" ({bad.sum():,} rows in all)" if bad.sum() > 1 else ""
        raise InputError(f"{path}, row {first['row']}{others}: {column}{value} {problem}")


def require_filled(path: Path, rows: pl.DataFrame, *columns: str) -> None:
    for column in columns:
        refuse_rows(path, rows, rows[column].is_null(), column, "is empty. Fill or remove the row.")
