"""Images that the data gives URLs for. The lake keeps each, and remembers the dead ones."""

import json
import re
import time
import uuid
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from http import HTTPStatus
from pathlib import Path
from threading import Event

import httpx2

from winnowrec.data_lake.sources.limits import LARGEST_IMAGE
from winnowrec.data_lake.storage.files import (
    digest,
    discard_if_damaged,
    put_sealed,
    read_cache,
    write_atomically,
)
from winnowrec.data_lake.storage.store import Lake

from .public import PublicClient, RefusedError
from .retries import LONGEST_PAUSE_SECONDS, may_pass, retry_after_seconds

_AT_ONCE = 16
_DEAD, _AILING = ".dead", ".ailing"
_AILING_SECONDS = 86_400
_FAILURES_TO_GIVE_UP, _FRUITLESS_PASSES, _LOGGED_EVERY = 2 * _AT_ONCE, 3, 1000
_PLACEHOLDER = re.compile(r"/no[-_]?(img|image)\b[^/]*$", re.IGNORECASE)
_TOLD_TO_WAIT = "their host asks for a pause"


class _NoImageError(Exception):
    pass


@dataclass
class LinkedImages:
    lake: Lake
    is_image: Callable[[Path], bool]
    seconds: float
    """For each image."""
    private_hosts: Collection[str]
    log: Callable[[str], None]
    _failures: Counter[str] = field(default_factory=Counter)
    """In a row, for each host."""
    _stopped: Event = field(default_factory=Event)

    def stored(self, urls: Collection[str]) -> dict[str, Path]:
        return {url: path for url in urls if (path := self._path(url)).exists()}

    def fetch(self, urls: Collection[str]) -> dict[str, Path]:
        for url in urls:
            discard_if_damaged(self._path(url))
        # Those that failed before go last, so that they cannot use up a host's patience.
        pending = filter(self._is_pending, urls)
        if queue := sorted(pending, key=lambda url: (self._ails_until(url), url)):
            self.log(f"Fetching {len(queue):,} images")
            reasons = Counter(filter(None, self._outcomes(queue).values()))
            for reason, count in reasons.most_common(5):
                self.log(f"{count:,} images are missing: {reason}")
        return self.stored(urls)

    def _outcomes(self, pending: list[str]) -> dict[str, str | None]:
        """Those that were told to wait are asked in further passes, while these gain anything."""
        outcomes: dict[str, str | None] = {}
        pool, fruitless = ThreadPoolExecutor(_AT_ONCE), 0
        self._stopped.clear()
        with closing(PublicClient(self.private_hosts, self.seconds)) as client:
            try:
                while pending and fruitless < _FRUITLESS_PASSES:
                    found = pool.map(lambda url: (url, self._try(client, url)), pending)
                    for done, (url, reason) in enumerate(found, 1):
                        outcomes[url] = reason
                        if not done % _LOGGED_EVERY:
                            self.log(f"{done:,} of {len(pending):,} images")
                    waiting = [url for url in pending if outcomes[url] == _TOLD_TO_WAIT]
                    pending, fruitless = waiting, fruitless + 1 if waiting == pending else 0
            finally:
                self._stopped.set()
                pool.shutdown(cancel_futures=True)
        return outcomes

    def _path(self, url: str) -> Path:
        name = digest(url)
        return self.lake.root / "pictures" / name[:2] / name

    def _is_pending(self, url: str) -> bool:
        path = self._path(url)
        is_dead = path.with_suffix(_DEAD).exists()
        return not (path.exists() or is_dead or self._ails_until(url) > time.time())

    def _ails_until(self, url_or_host: str) -> float:
        record = read_cache(self._path(url_or_host).with_suffix(_AILING))
        return record["until"] if isinstance(record, dict) else 0

    def _rest(self, url_or_host: str, seconds: float, reason: str) -> None:
        record = {"until": time.time() + seconds, "reason": reason}
        write_atomically(self._path(url_or_host).with_suffix(_AILING), json.dumps(record))

    def _try(self, client: PublicClient, url: str) -> str | None:
        """Why there is no image. What may be our own network's fault is not remembered."""
        path, host = self._path(url), url.split("/")[2]
        if self._failures[host] >= _FAILURES_TO_GIVE_UP:
            return f"{host} keeps failing, and is left until the next run"
        while (pause := self._ails_until(host) - time.time()) > 0:
            if pause > LONGEST_PAUSE_SECONDS or self._stopped.wait(pause):
                return f"{host} asks for a pause, and is left until that is over"
        self.lake.folder("pictures", path.parent.name)
        try:
            self._save(client, url, path)
        except RefusedError as error:
            return str(error)
        except httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError:
            self._failures[host] += 1
            return f"{host} cannot be reached"
        except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError, _NoImageError) as error:
            self._failures[host] = self._failures[host] + 1 if may_pass(error) else 0
            return self._remember(url, host, error)
        self._failures[host] = 0
        return None

    def _remember(self, url: str, host: str, error: Exception) -> str:
        """A status such as 403 tells of the server today, and not of the image."""
        reason, is_dead = str(error), not may_pass(error)
        if isinstance(error, httpx2.HTTPStatusError):
            status = error.response.status_code
            reason, is_dead = f"HTTP {status}", status in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE)
        if is_dead:
            self._path(url).with_suffix(_DEAD).write_text(reason, "utf-8")
        elif seconds := retry_after_seconds(error):
            if time.time() + seconds > self._ails_until(host):
                self._rest(host, seconds, reason)
            self._rest(url, seconds, reason)
            return _TOLD_TO_WAIT
        else:
            self._rest(url, _AILING_SECONDS, reason)
        return reason

    def _save(self, client: PublicClient, url: str, path: Path) -> None:
        if _PLACEHOLDER.search(url):
            raise _NoImageError("a placeholder")
        deadline, partial = time.monotonic() + self.seconds, path.with_name(f".{uuid.uuid4().hex}")
        try:
            with client.opened(url) as response, partial.open("wb") as file:
                response.raise_for_status()
                if _PLACEHOLDER.search(response.url.path):
                    raise _NoImageError("a placeholder")
                for piece in _decoded(response, deadline):
                    file.write(piece)
                    if file.tell() > LARGEST_IMAGE:
                        raise _NoImageError(f"over {LARGEST_IMAGE >> 20} MB")
            if not self.is_image(partial):
                raise _NoImageError("a placeholder, or not an image")
            put_sealed(partial, path)
        finally:
            partial.unlink(missing_ok=True)


def _decoded(response: httpx2.Response, deadline: float) -> Iterator[bytes]:
    """The clock is read before decoding, since an endless stream may decode to nothing."""

    def in_time() -> Iterator[bytes]:
        for piece in response.iter_raw():
            if time.monotonic() > deadline:
                raise httpx2.ReadTimeout("timed out")
            yield piece

    return httpx2.Response(HTTPStatus.OK, headers=response.headers, content=in_time()).iter_bytes()
