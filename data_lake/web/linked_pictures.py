"""Pictures that the data gives addresses for. The lake keeps each, and remembers the dead ones."""

import re
import time
import uuid
from collections import Counter
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import httpx2

from ..files import digest, discard_if_damaged, put_sealed
from ..sources.limits import LARGEST_PICTURE
from ..store import Lake
from .download import may_pass
from .public import RefusedError, opened

_AT_ONCE = 16
_DEAD, _AILING = ".dead", ".ailing"
_AILING_SECONDS = 86_400
_FAILURES_TO_GIVE_UP, _LOGGED_EVERY = 2 * _AT_ONCE, 1000
_PLACEHOLDER = re.compile(r"/no[-_]?(img|image)\b[^/]*$", re.IGNORECASE)


class _NoPictureError(Exception):
    pass


@dataclass
class LinkedPictures:
    lake: Lake
    is_picture: Callable[[Path], bool]
    seconds: float
    """For each picture."""
    private_hosts: Collection[str]
    log: Callable[[str], None]
    _failures: Counter[str] = field(default_factory=Counter)
    """In a row, for each host."""

    def stored(self, addresses: Collection[str]) -> dict[str, Path]:
        return {address: path for address in addresses if (path := self._path(address)).exists()}

    def fetch(self, addresses: Collection[str]) -> dict[str, Path]:
        for address in addresses:
            discard_if_damaged(self._path(address))
        if pending := sorted(filter(self._is_pending, addresses)):
            self.log(f"Fetching {len(pending):,} pictures")
            reasons: Counter[str] = Counter()
            pool = ThreadPoolExecutor(_AT_ONCE)
            try:
                with httpx2.Client(timeout=self.seconds) as client:
                    outcomes = pool.map(lambda address: self._try(client, address), pending)
                    for done, reason in enumerate(outcomes, 1):
                        reasons.update([reason] if reason else [])
                        if not done % _LOGGED_EVERY:
                            self.log(f"{done:,} of {len(pending):,} pictures")
            finally:
                pool.shutdown(cancel_futures=True)
            for reason, count in reasons.most_common(5):
                self.log(f"{count:,} pictures are missing: {reason}")
        return self.stored(addresses)

    def _path(self, address: str) -> Path:
        name = digest(address)
        return self.lake.root / "pictures" / name[:2] / name

    def _is_pending(self, address: str) -> bool:
        path = self._path(address)
        ailing = path.with_suffix(_AILING)
        rests = ailing.exists() and time.time() - ailing.stat().st_mtime < _AILING_SECONDS
        return not (path.exists() or path.with_suffix(_DEAD).exists() or rests)

    def _try(self, client: httpx2.Client, address: str) -> str | None:
        """Why there is no picture. What may be our own network's fault is not remembered."""
        path, host = self._path(address), address.split("/")[2]
        if self._failures[host] >= _FAILURES_TO_GIVE_UP:
            return f"{host} keeps failing, and is left until the next run"
        self.lake.folder("pictures", path.parent.name)
        try:
            self._save(client, address, path)
        except RefusedError as error:
            return str(error)
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError):
            self._failures[host] += 1
            return f"{host} cannot be reached"
        except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError, _NoPictureError) as error:
            self._failures[host] = self._failures[host] + 1 if may_pass(error) else 0
            reason = str(error)
            if isinstance(error, httpx2.HTTPStatusError):
                reason = f"HTTP {error.response.status_code}"
            path.with_suffix(_AILING if may_pass(error) else _DEAD).write_text(reason, "utf-8")
            return reason
        self._failures[host] = 0
        return None

    def _save(self, client: httpx2.Client, address: str, path: Path) -> None:
        if _PLACEHOLDER.search(address):
            raise _NoPictureError("a placeholder")
        deadline, partial = time.monotonic() + self.seconds, path.with_name(f".{uuid.uuid4().hex}")
        try:
            with (
                opened(client, address, self.private_hosts) as response,
                partial.open("wb") as file,
            ):
                response.raise_for_status()
                if _PLACEHOLDER.search(response.url.path):
                    raise _NoPictureError("a placeholder")
                for piece in response.iter_raw():
                    file.write(piece)
                    if file.tell() > LARGEST_PICTURE:
                        raise _NoPictureError(f"over {LARGEST_PICTURE >> 20} MB")
                    if time.monotonic() > deadline:
                        raise httpx2.ReadTimeout("timed out")
            if not self.is_picture(partial):
                raise _NoPictureError("a placeholder, or not a picture")
            put_sealed(partial, path)
        finally:
            partial.unlink(missing_ok=True)
