"""From items' content to vectors and their neighbours, with no lake and no context.

Row n is item n's, and a zero row means missing. torch is imported only when it is needed.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from winnowrec.assets.cache.settings import GraphSettings, ReviewSettings
from winnowrec.data_lake.prepare.catalogue import item_texts
from winnowrec.data_lake.prepare.id_index import IdIndex
from winnowrec.models.features import Vectors
from winnowrec.models.features.category import multi_hot

EXTRACTORS = "winnowrec.models.features"

Encode = Callable[[list[Any]], Vectors]
"""From texts or images' paths to a row for each."""


@dataclass(frozen=True)
class Pretrained:
    """An `Encode` that is fetched and loaded when it is first used."""

    modality: str
    """text or image."""
    name: str
    """A hub name, or a folder under `base`."""
    base: Path = Path()
    device: str = "auto"

    def __call__(self, inputs: list[Any]) -> Vectors:
        from winnowrec.models.device import computing

        with computing():
            vectors: Vectors = self._encoder(inputs)
        return vectors

    @cached_property
    def folder(self) -> Path:
        from winnowrec.models.features.hub import encoder_folder

        return encoder_folder(self.name, self.base, lambda *at: self._module.require_usable(*at))

    @property
    def _module(self) -> ModuleType:
        return import_module(f"{EXTRACTORS}.{self.modality}")

    @cached_property
    def _encoder(self) -> Encode:
        from winnowrec.models.device import fast_dtype, pick_device

        device = pick_device(self.device)
        encoder: Encode = self._module.Encoder(self.folder, device, fast_dtype(device))
        return encoder


def text_vectors(items: pl.DataFrame, encode: Encode) -> Vectors:
    """`items` has title, brand, categories and description."""
    return _means([[text] if text else [] for text in item_texts(items)], encode)


def image_vectors(paths: Sequence[Sequence[Path]], encode: Encode) -> Vectors:
    """From each item's images."""
    return _means(paths, encode)


def _means(inputs: Sequence[Sequence[Hashable]], encode: Encode) -> Vectors:
    """Over those of each item's inputs that can be read."""
    every = [one for listed in inputs for one in listed]
    if not every:
        return nothing(len(inputs))
    places = {one: place for place, one in enumerate(dict.fromkeys(every))}
    found = encode(list(places))[[places[one] for one in every]]
    vectors = nothing(len(inputs), found.shape[1])
    owners = np.repeat(np.arange(len(inputs)), list(map(len, inputs)))
    having, starts = np.unique(owners, return_index=True)
    vectors[having] = np.add.reduceat(found, starts)
    vectors /= np.bincount(owners, found.any(axis=1), len(inputs)).clip(1)[:, None]
    return vectors


def review_vectors(reviews: pl.DataFrame, item_ids: pl.Series, settings: ReviewSettings) -> Vectors:
    """`reviews` has item_id and text, of training rows alone."""
    ids = IdIndex(item_ids)
    reviews = reviews.filter(ids.has("item_id")).drop_nulls("text")
    if reviews.is_empty():
        return nothing(len(ids))
    from winnowrec.models.features import review

    documents = reviews.select(ids.indices(reviews["item_id"]), "text").rows()
    shape = len(ids), settings.review_width
    return review.review_vectors(documents, *shape, settings.review_epochs, settings.review_seed)


def evenly_sampled(reviews: pl.DataFrame, most: int) -> pl.DataFrame:
    """One at random of each item's reviews, then a second, until there are `most`."""
    if len(reviews) <= most:
        return reviews
    lots = pl.Series(np.random.default_rng(0).permutation(len(reviews)))
    turn = pl.col("lot").rank("ordinal").over("item_id")
    drawn = reviews.with_row_index().with_columns(lot=lots).bottom_k(most, by=[turn, "lot"])
    return reviews[drawn["index"].sort()]


def category_vectors(items: pl.DataFrame, most: int) -> tuple[Vectors, list[str]]:
    """And the category of each column."""
    return multi_hot(items["categories"].to_list(), most)


class Reduced(NamedTuple):
    vectors: Vectors
    """What models read."""
    reduce: Callable[[Vectors], Vectors]

    @property
    def varies(self) -> bool:
        """Whether any two items differ. If not, no model reads the modality."""
        return bool(self.vectors.any())


def reduced(vectors: Vectors, width: int) -> Reduced:
    present = has_vector(vectors)
    if not present.any():
        return Reduced(nothing(len(vectors)), lambda rows: nothing(len(rows)))
    from winnowrec.models.features.reduction import reduction

    rows = vectors if present.all() else vectors[present]
    reduce = reduction(rows, width)
    return Reduced(_spread(reduce(rows), present), reduce)


def neighbour_edges(
    item_ids: pl.Series, vectors: Vectors, settings: GraphSettings, device: str = "auto"
) -> tuple[pl.DataFrame, float | None]:
    """From the vectors before their reduction: item_id, rank, neighbour_id and similarity.

    With them, the recall of a graph that is approximate.
    """
    import torch

    from winnowrec.models.device import computing, pick_device
    from winnowrec.models.neighbours import nearest_items
    from winnowrec.models.neighbours.twins import Twins

    present, place = has_vector(vectors), pick_device(device)
    ids = item_ids.filter(present)
    rows = torch.from_numpy(vectors if present.all() else vectors[present])
    twins, recall = Twins.among(rows), None
    rows = rows[twins.firsts] if twins else rows
    k = min(settings.neighbours, len(rows))
    if place.type == "cpu" and len(rows) > settings.most_exact_items:
        graph, recall = nearest_items.approximate_neighbours(rows, k)
    else:
        with computing():
            graph = nearest_items.nearest_neighbours(rows.to(place), k)
    graph = twins.neighbours(graph, settings.neighbours) if twins else graph
    edges = pl.select(
        item_id=ids.gather(graph.rows.numpy(force=True)),
        rank=graph.places.numpy(force=True) + 1,
        neighbour_id=ids.gather(graph.columns.numpy(force=True)),
        similarity=graph.values.clamp(max=1).numpy(force=True),
    )
    return edges, recall


def has_vector(vectors: Vectors) -> NDArray[np.bool_]:
    return np.asarray(vectors.any(axis=1))


def nothing(items: int, width: int = 0) -> Vectors:
    return np.zeros((items, width), np.float32)


def _spread(rows: Vectors, present: NDArray[np.bool_]) -> Vectors:
    spread = nothing(len(present), rows.shape[1])
    spread[present] = rows
    return spread
