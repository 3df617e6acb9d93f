"""What an experiment varies and measures: a model, or a search method with the model under it."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from winnowrec.assets.cache.settings import model_scopes
from winnowrec.models.recommenders import registry
from winnowrec.models.search import methods
from winnowrec.models.search.methods import Method, Strategy
from winnowrec.models.search.search_settings import SearchSettings

if TYPE_CHECKING:
    from winnowrec.models.recommenders.base import Ablations, Grid, Recommender, Space


@dataclass(frozen=True)
class Subject:
    name: str

    @cached_property
    def method(self) -> Method | None:
        return methods.method(self.name)

    @property
    def model(self) -> str:
        return self.method.model if self.method else self.name

    @property
    def model_type(self) -> type[Recommender[Any]]:
        return registry.model_type(self.model)

    @property
    def scopes(self) -> dict[str, type[BaseModel]]:
        return model_scopes(self.model) | ({"search": SearchSettings} if self.method else {})

    @property
    def uses_seed(self) -> bool:
        draws = self.method is not None and self.method.strategy in (Strategy.RANDOM, Strategy.EDA)
        return draws or self.model_type.uses_seed

    @property
    def ablations(self) -> Ablations:
        own = self.model_type.ablations
        return {**methods.ABLATIONS.get(self.method.strategy, {}), **own} if self.method else own

    @property
    def grid(self) -> Grid:
        own = self.model_type.grid
        return methods.GRIDS.get(self.method.strategy, own) if self.method else own

    @property
    def space(self) -> Space:
        own = self.model_type.space
        return methods.SPACES.get(self.method.strategy, own) if self.method else own
