"""What a remote place holds, and which of its files are wanted."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Self

from winnowrec.data_lake.sources.feeds import is_finished, is_table


@dataclass(frozen=True)
class RemoteFile:
    fetch: Callable[[Path], str | None]
    """Writes it to a path. It may return a digest, to count in place of that of the bytes."""
    version: str | None = None
    """Changes when the file does. None if only fetching it can tell."""
    changed_at: float | None = None


@dataclass(frozen=True)
class Listing:
    files: dict[str, RemoteFile]
    """By their paths under the folder."""
    is_one_file: bool = False


@dataclass(frozen=True)
class Selection:
    """The files that would count in a local folder, or for a local pattern."""

    folder: str
    pattern: str | None

    @classmethod
    def of(cls, path: str) -> Self:
        found = re.fullmatch(r"([^*?[]*/)([^/]*[*?[].*)", path)
        return cls(found[1], found[2]) if found else cls(path, None)

    def takes(self, name: str) -> bool:
        from fsspec.utils import glob_translate

        if not is_finished(PurePosixPath(name)):
            return False
        if self.pattern is None:
            return is_table(Path(name))
        return bool(re.match(glob_translate(self.pattern), name))

    def enters(self, name: str) -> bool:
        """Whether a folder of this name may hold a file that is wanted."""
        pattern = self.pattern or "**"
        is_in_reach = "**" in pattern or name.count("/") <= pattern.count("/")
        return is_in_reach and is_finished(PurePosixPath(name))
