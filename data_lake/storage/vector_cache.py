"""Encoded vectors by content, so that a retraining encodes only what is new."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import duckdb
import numpy as np
import polars as pl
from numpy.typing import NDArray

from .damage import read_or_mend
from .store import Lake

Vectors = NDArray[np.float32]

# The most work that a kill can lose.
_CHUNK = 2048
_SCHEMA = pl.Schema({"content": pl.String(), "vector": pl.List(pl.Float32)})


@dataclass(frozen=True)
class VectorCache:
    """One DuckDB file for an encoder, opened only for a look-up or an insert, under a lock."""

    lake: Lake
    encoder: str
    """A digest of everything that decides the encoder's output."""

    def vectors(
        self, contents: Sequence[str], encode: Callable[[list[pl.Series]], Iterable[Vectors]]
    ) -> tuple[Vectors, int]:
        """A row for each content digest, and how many of them `encode` had to be given.

        It gets them in chunks, and each chunk's rows are stored as soon as it yields them.
        """
        wanted = pl.DataFrame({"content": contents}, {"content": pl.String})
        parts = [read_or_mend(lambda: self._look_up(wanted), self._discard)]
        new = wanted.join(parts[0], on="content", how="anti", maintain_order="left")
        new = new.unique(maintain_order=True)
        chunks = list(new.iter_slices(_CHUNK))
        encoded = encode([chunk["content"] for chunk in chunks])
        for chunk, vectors in zip(chunks, encoded, strict=True):
            parts.append(chunk.with_columns(vector=pl.Series(vectors)).cast(_SCHEMA))
            self._insert(parts[-1])
        found = wanted.join(pl.concat(parts), on="content", maintain_order="left")["vector"]
        return found.list.to_array(len(found[0])).to_numpy(), len(new)

    def _look_up(self, wanted: pl.DataFrame) -> pl.DataFrame:
        with self._open() as database:
            database.register("wanted", wanted)
            found: pl.DataFrame = database.sql("FROM vectors SEMI JOIN wanted USING (content)").pl()
            return found.cast(_SCHEMA)

    def _insert(self, encoded: pl.DataFrame) -> None:
        with self._open() as database:
            database.register("encoded", encoded)
            database.execute("INSERT OR IGNORE INTO vectors FROM encoded")

    def _discard(self) -> None:
        with self.lake.lock(f"encoded-{self.encoder}"):
            for path in self.lake.folder("encoded").glob(f"{self.encoder}.duckdb*"):
                path.unlink()

    @contextmanager
    def _open(self) -> Iterator[duckdb.DuckDBPyConnection]:
        path = self.lake.folder("encoded") / f"{self.encoder}.duckdb"
        with self.lake.lock(f"encoded-{self.encoder}"), duckdb.connect(path) as database:
            database.execute(
                "CREATE TABLE IF NOT EXISTS vectors (content VARCHAR PRIMARY KEY, vector FLOAT[])"
            )
            yield database
