"""What the stages of one run on one dataset share: the lake, settings and each other's results."""

import logging
from collections.abc import Callable, Iterable, Mapping
from copy import copy
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property, wraps
from pathlib import Path
from typing import Any, Concatenate, cast

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from winnowrec.data_lake.clock import now
from winnowrec.data_lake.memory import releasing
from winnowrec.data_lake.records.datasets import Dataset, DatasetsFile, flattened
from winnowrec.data_lake.records.serving import FeedFile
from winnowrec.data_lake.storage.current import Current, Entry
from winnowrec.data_lake.storage.files import digest
from winnowrec.data_lake.storage.store import Artifact, Build, Lake

from .settings import STAGE_SETTINGS, DeviceSettings, names_read, resolve

Scopes = Mapping[str, type[BaseModel]]
"""The kind of settings of each stage or model that a result depends on."""


class NotStoredError(Exception):
    """A context that only looks has met a result that would have to be computed."""


@dataclass(frozen=True, eq=False)
class Result:
    name: str
    """Its place among the dataset's current results, such as `item_graphs/text`."""
    artifact: Artifact
    computed: bool
    """False if it was already in the lake."""

    def only(self, *tables: str) -> Result:
        """As an input of which nothing else is read."""
        return replace(self, artifact=self.artifact.only(*tables))


@dataclass
class RunContext:
    folder: Path
    """The working folder, which holds datasets.toml."""
    name: str
    overrides: Mapping[str, Any] = field(default_factory=dict)
    log: Callable[[str], None] = logging.getLogger("winnowrec").info
    results: dict[object, Any] = field(default_factory=dict)
    only_looks: bool = False
    chosen_files: list[FeedFile] | None = None
    """An operator's, which are read in place of those that the data gate would admit."""
    started_at: datetime = field(default_factory=now)

    def __post_init__(self) -> None:
        """`device` leaves the overrides, since a run on another one is no trial of settings."""
        given, names = self.overrides, names_read("hardware", DeviceSettings)
        self._hardware = {name: given[name] for name in names if name in given}
        self.overrides = {name: value for name, value in given.items() if name not in names}
        resolve("hardware", DeviceSettings, self._hardware)

    @property
    def device(self) -> str:
        return resolve("hardware", DeviceSettings, self.own_settings, self._hardware).device

    @cached_property
    def lake(self) -> Lake:
        return Lake.of(self.folder)

    @cached_property
    def dataset(self) -> Dataset:
        return DatasetsFile(self.folder).get(self.name)

    @cached_property
    def own_settings(self) -> dict[str, Any]:
        return flattened(self.dataset.settings)

    def settings[SettingsT: BaseModel](self, scope: str, kind: type[SettingsT]) -> SettingsT:
        return resolve(scope, kind, self.own_settings, self.overrides)

    def values(self, scopes: Scopes) -> dict[str, Any]:
        """Every setting of these stages and models as it stands, by its scoped name."""
        return {
            f"{scope}.{name}": value
            for scope, kind in scopes.items()
            for name, value in self.settings(scope, kind).model_dump(mode="json").items()
        }

    def with_settings(self, settings: Mapping[str, Any]) -> RunContext:
        """Stages' results are shared where only models' settings differ."""
        varied = copy(self)
        varied.overrides = {**self.overrides, **settings}
        if (stages := varied.values(STAGE_SETTINGS)) != self.values(STAGE_SETTINGS):
            varied.results = self.results.setdefault(digest(stages), {})
        return varied

    def without_overrides(self) -> RunContext:
        own = copy(self)
        own.overrides, own.results = {}, {}
        return own

    def looking(self) -> RunContext:
        """The same, but it raises `NotStoredError` rather than compute anything."""
        looking = copy(self)
        looking.only_looks = True
        return looking

    def cached(self, name: str, key: list[Any], build: Build) -> Result:
        """`key` lists all that decides the result. The stage is `name` up to its first slash."""
        stage, whole_key = name.partition("/")[0], digest([name, to_jsonable_python(key)])
        if not self.only_looks:
            with releasing():
                return Result(name, *self.lake.cached(stage, whole_key, build, self.name))
        artifact = self.lake.find(stage, whole_key)
        if not artifact or not artifact.is_whole():
            raise NotStoredError(name)
        return Result(name, artifact, computed=False)

    def is_own(self, scopes: Scopes) -> bool:
        """Whether the overrides leave these stages' settings as the dataset has them."""
        own = self.own_settings
        return all(self.settings(s, kind) == resolve(s, kind, own) for s, kind in scopes.items())

    def is_one_off(self, result: Result) -> bool:
        """Whether this run's settings have set it apart from the dataset's own."""
        current = Current(self.lake, self.name).entries().values() if self.overrides else None
        return current is not None and all(entry.key != result.artifact.key for entry in current)

    def offer(
        self, result: Result, inputs: Iterable[Result], scopes: Scopes, code: str | None = None
    ) -> Result:
        """Make `result` current, if it has the dataset's own settings and current inputs."""
        if self.is_own(scopes):
            own, artifact = self.own_settings, result.artifact
            made_from = {source.name: source.artifact.files for source in inputs}
            read = {
                name: own.get(name) for s, kind in scopes.items() for name in names_read(s, kind)
            }
            entry = Entry(artifact.stage, artifact.key, artifact.files, made_from, read, code)
            Current(self.lake, self.name).offer(result.name, entry, own)
        return result


def stage[**Arguments, Returned](
    function: Callable[Concatenate[RunContext, Arguments], Returned],
) -> Callable[Concatenate[RunContext, Arguments], Returned]:
    """Run once for a context, however many later stages ask."""

    @wraps(function)
    def once(context: RunContext, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Returned:
        call = (function, args, *kwargs.items())
        if call not in context.results:
            context.results[call] = function(context, *args, **kwargs)
        return cast(Returned, context.results[call])

    return once
