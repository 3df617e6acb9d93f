"""How well each item's text matches what a person typed."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl
import torch
from torch import Tensor
from torch.nn.functional import normalize

from winnowrec.assets.cache.context import RunContext
from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.prepare.id_index import IdIndex
from winnowrec.data_lake.records.stage_records import FeaturesRecord
from winnowrec.data_lake.storage.store import Artifact
from winnowrec.models.features.hub import encoder_folder

LONGEST_QUERY = 500


@dataclass(frozen=True)
class QueryMatcher:
    context: RunContext
    features: Artifact | None
    items: IdIndex

    def cosines(self, query: str) -> Tensor:
        """1 × items; the mean for an item without text."""
        if len(query) > LONGEST_QUERY:
            raise InputError(f"A query is at most {LONGEST_QUERY} characters.")
        if query != query.encode(errors="replace").decode():
            raise InputError("The query is not valid Unicode. Send it as UTF-8.")
        encoder, places, vectors = self._encoder_and_items
        found = normalize(torch.from_numpy(encoder.query(query))) @ vectors.T
        return found.mean().repeat(1, len(self.items)).index_copy_(1, places, found)

    @cached_property
    def _encoder_and_items(self) -> tuple[Any, Tensor, Tensor]:
        if not self.features or not (name := FeaturesRecord.of(self.features).encoder):
            raise InputError(
                f"{self.context.name} has no encoded item text to match a query with. "
                "Start from a user, or with no query."
            )
        from winnowrec.models.features.text import Encoder

        ids, vectors = self.features.read("features", "item_id", "vector").filter(
            self.items.has("item_id")
        )
        folder = encoder_folder(name, self.context.folder)
        places = self.items.indices(ids).cast(pl.Int64).to_torch()
        encoder = Encoder(folder, torch.device("cpu"), torch.float32)
        return encoder, places, normalize(vectors.to_torch())
