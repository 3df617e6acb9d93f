"""A pretrained encoder that is given only what the lake has not seen."""

import os
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from winnowrec.assets.cache.code_digest import code_digest
from winnowrec.assets.cache.context import RunContext
from winnowrec.assets.cache.shared_work import Work, in_parts
from winnowrec.data_lake.storage.files import digest, file_digest
from winnowrec.data_lake.storage.store import Counts
from winnowrec.data_lake.storage.vector_cache import VectorCache
from winnowrec.models.features import Vectors

from .extractors import EXTRACTORS, Pretrained, has_vector

ENCODING = "encoding"


class CachedEncoder:
    def __init__(
        self, context: RunContext, modality: str, name: str, digests: Mapping[Any, str]
    ) -> None:
        """`digests` has that of each text or image's path that it may be given."""
        self._context, self._digests = context, digests
        self._encoder = Pretrained(modality, name, context.folder, context.device)
        self.identity = _identity(self._encoder) if digests else ""
        self.counts: Counts = {}

    def __call__(self, inputs: list[Any]) -> Vectors:
        encoder, log = self._encoder, self._context.log
        contents = [self._digests[one] for one in inputs]
        by_content = dict(zip(contents, inputs, strict=True))

        def encode(chunks: list[pl.Series]) -> Iterator[Vectors]:
            parts = [_as_table([by_content[content] for content in chunk]) for chunk in chunks]
            arguments = {"encoder": [encoder.modality, encoder.name], "identity": self.identity}
            done, total = 0, sum(map(len, chunks))
            if total:
                log(f"Encoding {total:,} new {encoder.modality}s with {encoder.name}")
            work = partial(_encoded, encoder)
            for part in in_parts(self._context, parts, work, ENCODING, arguments):
                yield part["vector"].to_numpy()
                if (done := done + len(part)) < total:
                    log(f"Encoded {done:,} of {total:,}")

        found, new = VectorCache(self._context.lake, self.identity).vectors(contents, encode)
        unreadable = [inputs[row] for row in np.flatnonzero(~has_vector(found))]
        if unreadable:
            log(f"{len(unreadable):,} cannot be read and count as missing, first {unreadable[0]}")
        self.counts = {"encoder": encoder.name, "encoded": new, "unreadable": len(unreadable)}
        return found


def on_a_worker(context: RunContext, arguments: dict[str, Any]) -> Work | None:
    modality, name = arguments["encoder"]
    encoder = Pretrained(modality, name, context.folder, context.device)
    return partial(_encoded, encoder) if _identity(encoder) == arguments["identity"] else None


def _as_table(inputs: list[str | Path]) -> pl.DataFrame:
    """A path is bytes, since it need not be valid text."""
    return pl.DataFrame({"input": [bytes(one) if isinstance(one, Path) else one for one in inputs]})


def _encoded(encoder: Pretrained, part: pl.DataFrame) -> pl.DataFrame:
    inputs = [Path(os.fsdecode(one)) if isinstance(one, bytes) else one for one in part["input"]]
    return pl.DataFrame({"vector": encoder(inputs)})


def _identity(encoder: Pretrained) -> str:
    from winnowrec.models.device import fast_dtype, pick_device
    from winnowrec.models.features.hub import encoder_files

    dtype, folder = fast_dtype(pick_device(encoder.device)), encoder.folder
    files = {str(path.relative_to(folder)): file_digest(path) for path in encoder_files(folder)}
    module = f"{EXTRACTORS}.{encoder.modality}"
    return digest([files, str(dtype), code_digest(f"{EXTRACTORS}.hub", module)])
