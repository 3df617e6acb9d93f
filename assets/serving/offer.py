"""A model's items as a shop has them now: those on offer, and those that a request wants."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl
import torch
from torch import Tensor

from winnowrec.assets.training.loaded import Loaded
from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.records.list_kinds import Kind
from winnowrec.data_lake.storage.store import Artifact
from winnowrec.models.ranking.kinds import Families

from .variants import family_numbers


@dataclass(frozen=True)
class ListRequest:
    k: int = 10
    categories: Collection[str] = ()
    """An item needs any one of these, in any letter case."""
    exclude: Collection[str] = ()
    include: Collection[str] | None = None
    """If given, only these are ranked."""
    kind: Kind = Kind.FOR_YOU


class Offer:
    def __init__(self, loaded: Loaded, items: Artifact) -> None:
        self._inputs, self.index = loaded.inputs, loaded.inputs.items
        self.available = loaded.on_offer(items)
        listed = items.read("items", "^(item_id|title|categories|group_id)$")
        ids = self.index.ids.to_frame()
        self.described = ids.join(listed, "item_id", "left", maintain_order="left")

    def has_item(self, item_id: str) -> bool:
        return item_id in self.index.by_id

    def has_category(self, name: str) -> bool:
        return name.strip().lower() in self._categories

    def allowed(self, request: ListRequest) -> Tensor:
        allowed = torch.zeros_like(self.available) if request.categories else self.available.clone()
        for category in request.categories:
            if (members := self._categories.get(category.strip().lower())) is None:
                raise InputError(f"No item has the category {category[:60]!r}.")
            allowed[members] = self.available[members]
        allowed[self.indices(request.exclude)] = False
        if request.include is not None:
            included = torch.zeros_like(allowed)
            included[self.indices(request.include)] = True
            allowed &= included
        return allowed

    def indices(self, item_ids: Iterable[str]) -> Tensor:
        """Of the known ones."""
        return self.tensor([self.index.by_id[one] for one in filter(self.has_item, item_ids)])

    def tensor(self, places: Sequence[int]) -> Tensor:
        return torch.tensor(places, dtype=torch.long, device=self._inputs.device)

    @cached_property
    def ids(self) -> list[str]:
        return self.index.ids.to_list()

    @cached_property
    def titles(self) -> dict[str, str | None]:
        return dict(self.described.select("item_id", "title").rows())

    @cached_property
    def families(self) -> Families:
        return Families(self._inputs.tensor(family_numbers(self.described)))

    @cached_property
    def _categories(self) -> dict[str, Tensor]:
        members = self.described.with_row_index().explode("categories").drop_nulls("categories")
        groups = members.group_by(pl.col("categories").str.to_lowercase()).agg("index")
        return {name: self.tensor(places) for name, places in groups.rows()}
