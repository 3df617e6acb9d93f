"""datasets.toml: where each dataset's files are, and its own settings."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

import tomlkit
from filelock import FileLock
from pydantic import Field, PositiveInt, ValidationError, model_validator
from tomlkit.exceptions import TOMLKitError

from winnowrec.data_lake.errors import InputError, describe, unknown
from winnowrec.data_lake.names import checked_name
from winnowrec.data_lake.sources.feeds import table_files
from winnowrec.data_lake.sources.file_order import newest
from winnowrec.data_lake.sources.filters import Filters
from winnowrec.data_lake.sources.raw import Source
from winnowrec.data_lake.sources.recognise import image_folder, recognise
from winnowrec.data_lake.sources.tables import Reading, TablesSource
from winnowrec.data_lake.storage.files import write_atomically
from winnowrec.data_lake.storage.store import Lake

from .schedule import Retraining

FILE_NAME = "datasets.toml"
DEMO = "demo"


class Dataset(Reading):
    """One `[datasets.NAME]` block. Relative paths start at the file's folder."""

    path: str | None = None
    download: str | None = None
    """A publisher's name for it, such as amazon2014:Baby."""
    base_url: str | None = None
    interactions: str | None = None
    items: str | None = None
    images: str | None = None
    orders: str | None = None
    events: dict[str, Annotated[float, Field(ge=-1, le=100)]] = {}
    """The weight of each type of event that is not to have the usual one."""
    filters: Filters = Filters()
    snapshot: bool = False
    """Whether the last file of a folder or pattern replaces the others."""
    retrain: Retraining | None = None
    generated_users: PositiveInt | None = None
    settings: dict[str, Any] = {}

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if [self.path, self.download, self.interactions, self.generated_users].count(None) != 3:
            raise ValueError("give exactly one of path, download, interactions and generated_users")
        if self.base_url and not self.download:
            raise ValueError("base_url goes with a name such as amazon2014:Baby")
        of_tables = (name for name in ("items", "orders", "events", *Reading.model_fields))
        for name in (name for name in of_tables if getattr(self, name) and not self.interactions):
            raise ValueError(f"{name} goes with interactions, not with path")
        return self

    def interaction_files(self, base: Path) -> dict[str, Path]:
        """Of a shop's tables, by name. The items files may lie among them."""
        files = table_files(base, self.interactions) if self.interactions else {}
        others = {f for p in (self.items, self.orders) if p for f in table_files(base, p).values()}
        files = {name: path for name, path in files.items() if path not in others} or files
        return newest(files) if self.snapshot else files

    def adds_rows(self, base: Path) -> bool:
        """Whether its interactions are a folder or pattern of files that add up."""
        is_file = (base / Path(self.interactions or "").expanduser()).is_file()
        return bool(self.interactions) and not is_file and not self.snapshot

    def source(self, base: Path, lake: Lake) -> Source:
        """The files of a dataset that is not generated, downloaded and unpacked if need be."""
        images = _existing(base, self.images, "folder or archive") if self.images else None
        source: Source
        if self.interactions:
            tables = {
                "interactions": self.interaction_files(base),
                "orders": table_files(base, self.orders) if self.orders else {},
                "items": newest(table_files(base, self.items)) if self.items else {},
            }
            reading = Reading(**self.model_dump(include=set(Reading.model_fields)))
            source = TablesSource(tables, images and image_folder(images, lake), reading)
        elif self.download:
            from winnowrec.data_lake.sources.remote.publishers import downloaded

            source = recognise(downloaded(self.download, self.base_url, lake), lake, images)
        else:
            source = recognise(_existing(base, self.path or "", "file or folder"), lake, images)
        source.filters = self.filters
        return source


@dataclass(frozen=True)
class DatasetsFile:
    folder: Path

    @property
    def path(self) -> Path:
        return self.folder / FILE_NAME

    def names(self) -> list[str]:
        return [checked_name(name) for name in self._document().get("datasets", {})]

    def get(self, name: str) -> Dataset:
        if not self.path.exists():
            raise InputError(
                f"There is no {FILE_NAME} in {self.folder.resolve()}. Go to the working folder, "
                f"or start one here: winnowrec add {name} PATH"
            )
        if name not in self.names():
            raise unknown("dataset", name, self.names(), f"Add it: winnowrec add {name} PATH")
        try:
            return Dataset.model_validate(self._document().unwrap()["datasets"][name])
        except ValidationError as error:
            raise InputError(f"{self.path}, dataset {name!r}: {describe(error)}") from error

    def experiments(self) -> dict[str, Any]:
        block = self._document().unwrap().get("experiments", {})
        if not isinstance(block, dict):
            raise InputError(f"In {self.path}, experiments must be one [experiments] block.")
        return block

    def default(self) -> str:
        """The demo until there is another; then the last one listed."""
        if not (names := self.names()):
            raise InputError(
                f"{self.path} lists no dataset. Run `winnowrec demo` or `winnowrec add` first."
            )
        return next((name for name in reversed(names) if name != DEMO), DEMO)

    def put(self, name: str, dataset: Dataset) -> None:
        """Comments and the other datasets stay as they are."""
        with self._editing() as blocks:
            blocks[checked_name(name)] = dataset.model_dump(exclude_defaults=True)

    def update_settings(self, name: str, settings: Mapping[str, Any]) -> None:
        """Change some of a dataset's own settings, which are given by their scoped names."""
        with self._editing() as blocks:
            own = blocks[name].setdefault("settings", {})
            for scoped_name, value in settings.items():
                scope, _, field = scoped_name.partition(".")
                if isinstance(own.get(scope), Mapping):
                    own[scope].pop(field, None)
                own[scoped_name] = value

    @contextmanager
    def _editing(self) -> Iterator[Any]:
        with FileLock(self.folder / f".{FILE_NAME}.lock"):
            document = self._document()
            yield document.setdefault("datasets", tomlkit.table(is_super_table=True))
            write_atomically(self.path, tomlkit.dumps(document))

    def _document(self) -> tomlkit.TOMLDocument:
        try:
            document = tomlkit.parse(self.path.read_text("utf-8-sig") if self.path.exists() else "")
        except (TOMLKitError, UnicodeDecodeError) as error:
            raise InputError(f"{self.path} is not valid TOML: {error}") from error
        for key in document.keys() - {"datasets", "experiments"}:
            raise InputError(
                f"{self.path} has {key!r} at its top. Use [datasets.NAME] and [experiments] blocks."
            )
        return document


def flattened(settings: Mapping[str, Any]) -> dict[str, Any]:
    """TOML and YAML read `winnow.width` as a nested table; settings are named with the dot."""
    flat: dict[str, Any] = {}
    for name, value in settings.items():
        nested = isinstance(value, Mapping)
        flat |= {f"{name}.{inner}": v for inner, v in value.items()} if nested else {name: value}
    return flat


def _existing(base: Path, path: str, kind: str) -> Path:
    found = base / Path(path).expanduser()
    if not found.exists():
        raise InputError(
            f"There is no {kind} at {found}. Check the path, and give it to `winnowrec add`."
        )
    return found
