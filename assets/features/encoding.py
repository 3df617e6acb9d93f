"""Items' texts or images through a pretrained encoder, which is given only what is new."""

from collections.abc import Callable, Mapping
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from winnowrec.assets.cache.code_digest import code_digest
from winnowrec.assets.cache.context import RunContext
from winnowrec.data_lake.storage.files import digest, file_digest
from winnowrec.data_lake.storage.store import Counts
from winnowrec.data_lake.storage.vector_cache import VectorCache
from winnowrec.models.features import Vectors

EXTRACTORS = "winnowrec.models.features"

Extract = Callable[[], tuple[Vectors, Counts]]


def encoded(
    context: RunContext,
    modality: str,
    encoder_name: str,
    contents: list[list[str]],
    by_content: Mapping[Any, Any],
) -> tuple[list[Any], Extract]:
    """The key and the work. `contents` has each item's digests."""
    present = [content for listed in contents for content in listed]
    if not present:
        return [], lambda: (nothing(len(contents)), {})
    from winnowrec.models.device import computing, fast_dtype, pick_device
    from winnowrec.models.features.hub import encoder_files, encoder_folder

    device = pick_device(context.device)
    folder = encoder_folder(encoder_name, context.folder)
    weights = {str(path.relative_to(folder)): file_digest(path) for path in encoder_files(folder)}
    module = f"{EXTRACTORS}.{modality}"
    identity = digest([weights, str(fast_dtype(device)), code_digest(f"{EXTRACTORS}.hub", module)])

    @cache
    def encoder() -> Any:
        return import_module(module).Encoder(folder, device, fast_dtype(device))

    @computing()
    def encode(chunk: list[str], done: int, total: int) -> Vectors:
        context.log(
            f"Encoding new {modality}s with {encoder_name}: {done + len(chunk):,} of {total:,}"
        )
        vectors: Vectors = encoder()([by_content[content] for content in chunk])
        return vectors

    def extract() -> tuple[Vectors, Counts]:
        found, new = VectorCache(context.lake, identity).vectors(present, encode)
        readable = found.any(axis=1)
        unreadable = [str(by_content[present[row]]) for row in np.flatnonzero(~readable)]
        if unreadable:
            context.log(
                f"{len(unreadable):,} cannot be read and count as missing, first {unreadable[0]}"
            )
        vectors = nothing(len(contents), found.shape[1])
        owners = np.repeat(np.arange(len(contents)), list(map(len, contents)))
        having, starts = np.unique(owners, return_index=True)
        vectors[having] = np.add.reduceat(found, starts)
        vectors /= np.bincount(owners, readable, len(contents)).clip(1)[:, None]
        return vectors, {"encoder": encoder_name, "encoded": new, "unreadable": len(unreadable)}

    return [contents, identity], extract


def nothing(items: int, width: int = 0) -> Vectors:
    return np.zeros((items, width), np.float32)
