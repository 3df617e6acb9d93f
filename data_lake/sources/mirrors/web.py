"""Files on a web server. A folder is an index page, whose links under it are followed."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from functools import partial
from html.parser import HTMLParser
from netrc import NetrcParseError
from pathlib import Path

import httpx2
from tenacity import wait_exponential

from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.sources.remote.retries import retrying

from .listing import Listing, RemoteFile, Selection

_ATTEMPTS, _FIRST_PAUSE_SECONDS, _SILENT_SECONDS = 3, 0.25, 60
_DEEPEST = 16


@contextmanager
def listing(url: str) -> Iterator[Listing]:
    """Its files can be fetched while it is open."""
    whole = httpx2.URL(url)
    wanted = Selection.of(whole.path)
    start = whole.copy_with(username="", password="")
    client = httpx2.Client(
        auth=(whole.username, whole.password) if whole.userinfo else _netrc(),
        headers={"Accept-Encoding": "identity"},
        follow_redirects=True,
        timeout=_SILENT_SECONDS,
    )
    with client, _unlogged():
        try:
            yield _Site(client).listing(start, wanted)
        except httpx2.HTTPStatusError as error:
            answer = f"{error.response.status_code} {error.response.reason_phrase}"
            raise InputError(f"the server answers {answer}.") from None


class _Site:
    def __init__(self, client: httpx2.Client) -> None:
        self._client = client
        self._attempts = retrying(_ATTEMPTS, wait_exponential(_FIRST_PAUSE_SECONDS))

    def listing(self, url: httpx2.URL, wanted: Selection) -> Listing:
        if wanted.pattern:
            url = url.copy_with(path=wanted.folder)
        else:
            response = self._attempts(self._headers, url)
            is_page = response.headers.get("Content-Type", "").startswith("text/html")
            if not (is_page and response.url.path.endswith("/")):
                name = url.path.rstrip("/").rpartition("/")[2]
                return Listing({name: self._file(url, response.headers)}, is_one_file=True)
            url = url if url.path.endswith("/") else url.copy_with(path=f"{url.path}/")
        return Listing(dict(self._under(url, "", wanted)))

    def _under(
        self, folder: httpx2.URL, prefix: str, wanted: Selection
    ) -> Iterator[tuple[str, RemoteFile]]:
        if prefix.count("/") > _DEEPEST:
            raise InputError(f"its folders are over {_DEEPEST} deep, so they may form a loop.")
        page = self._attempts(lambda: self._client.get(folder).raise_for_status())
        if page.url.netloc != folder.netloc:  # the credentials would go to each link
            raise InputError("it redirects to another host. Give the URL that it leads to.")
        for name, link in _links_under(page).items():
            link = link if link.query or not folder.query else link.copy_with(query=folder.query)
            if name.endswith("/"):
                if wanted.enters(prefix + name):
                    yield from self._under(link, prefix + name, wanted)
            elif wanted.takes(prefix + name):
                yield prefix + name, self._file(link, self._attempts(self._headers, link).headers)

    def _headers(self, url: httpx2.URL) -> httpx2.Response:
        if (response := self._client.head(url)).is_success:
            return response
        with self._client.stream("GET", url) as response:  # a signed URL allows nothing else
            return response.raise_for_status()

    def _file(self, url: httpx2.URL, headers: httpx2.Headers) -> RemoteFile:
        changed, changed_at = headers.get("Last-Modified", ""), None
        if changed == headers.get("Date"):  # an export made on request would always look new
            changed = ""
        with suppress(ValueError):
            changed_at = parsedate_to_datetime(changed).timestamp()
        tag = headers.get("ETag") or changed
        version = f"{tag} {headers.get('Content-Length')}" if tag else None
        return RemoteFile(partial(self._attempts, self._fetch, url), version, changed_at)

    def _fetch(self, url: httpx2.URL, path: Path) -> None:
        with self._client.stream("GET", url) as response, path.open("w+b") as file:
            response.raise_for_status()
            # Some servers call a .gz file's own compression an encoding.
            file.writelines(response.iter_raw() if path.suffix == ".gz" else response.iter_bytes())
            file.seek(0)
            if file.read(256).lstrip().lower().startswith((b"<!doctype html", b"<html")):
                raise InputError("the server sends a web page, such as a login, and not a table.")


class _Links(HTMLParser):
    def __init__(self, page: str) -> None:
        super().__init__()
        self.targets: list[str] = []
        self.feed(page)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.targets += [value for name, value in attrs if (tag, name) == ("a", "href") and value]


def _links_under(page: httpx2.Response) -> dict[str, httpx2.URL]:
    """By their paths from the page."""
    found, here = {}, page.url
    for target in _Links(page.text).targets:
        with suppress(httpx2.InvalidURL, ValueError):
            link = here.join(target)
            is_here = (link.scheme, link.netloc) == (here.scheme, here.netloc)
            if is_here and link.path.startswith(here.path) and link.path != here.path:
                found[link.path.removeprefix(here.path)] = link
    return found


def _netrc() -> httpx2.Auth | None:
    try:
        return httpx2.NetRCAuth(os.environ.get("NETRC"))
    except FileNotFoundError:
        return None
    except NetrcParseError as error:  # its message may quote a password
        raise InputError(f"{error.filename or '.netrc'} is malformed, or not private.") from None


@contextmanager
def _unlogged() -> Iterator[None]:
    """The client logs each URL that it asks for."""

    def refuse(record: logging.LogRecord) -> bool:
        return False

    logger = logging.getLogger(httpx2.__name__)
    logger.addFilter(refuse)
    try:
        yield
    finally:
        logger.removeFilter(refuse)
