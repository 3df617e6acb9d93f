"""The image to show for each item."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from winnowrec.assets.cache.context import RunContext
from winnowrec.assets.ingest.images import images_of
from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.storage.store import Artifact


@dataclass(frozen=True)
class ShownImages:
    """They are looked for when the first is wanted. Nothing is fetched."""

    context: RunContext
    items: Artifact

    def get(self, item_id: str) -> Path | None:
        paths = self._found.get(item_id)
        return paths[0] if paths else None

    @cached_property
    def _found(self) -> dict[str, list[Path]]:
        with suppress(InputError):  # serving needs only the lake, and the source may have gone
            return images_of(self.context, self.items, may_fetch=False)
        return {}
