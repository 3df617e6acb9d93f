"""One large file over HTTP, with progress, retries, and resuming across runs."""

from http import HTTPStatus
from pathlib import Path

import httpx2
from rich.console import Console
from rich.markup import escape
from rich.progress import DownloadColumn, Progress, TransferSpeedColumn
from tenacity import wait_exponential

from winnowrec.data_lake.errors import InputError, NotFoundError
from winnowrec.data_lake.storage.files import put_sealed

from .retries import retry_after_seconds, retrying

FIRST_PAUSE_SECONDS = 0.5
_ATTEMPTS, _SILENT_SECONDS = 6, 60


def download(url: str, target: Path) -> None:
    """`target` appears only when it is whole."""
    partial, version = (target.with_name(f".{target.name}.{part}") for part in ("part", "version"))
    attempts = retrying(_ATTEMPTS, wait_exponential(FIRST_PAUSE_SECONDS))
    columns = *Progress.get_default_columns(), DownloadColumn(), TransferSpeedColumn()
    try:
        with Progress(*columns, console=Console(stderr=True)) as progress:
            progress.add_task(escape(target.name), total=None)
            attempts(_attempt, url, partial, version, progress)
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        if seconds := retry_after_seconds(error):
            cause += f". The server asks for a pause of {seconds:,.0f} s"
        raise InputError(
            f"Cannot download {url}: {cause}. The same command goes on where this stopped; "
            "--base-url names a mirror."
        ) from error
    put_sealed(partial, target)
    version.unlink()


def _attempt(url: str, partial: Path, version: Path, progress: Progress) -> None:
    headers = {"Accept-Encoding": "identity"}
    if partial.exists() and version.exists():
        headers["Range"] = f"bytes={partial.stat().st_size}-"
        # If the file has changed since, the server then sends it whole.
        headers |= {"If-Range": known} if (known := version.read_text()) else {}
    with httpx2.stream(
        "GET", url, headers=headers, follow_redirects=True, timeout=_SILENT_SECONDS
    ) as response:
        if response.status_code in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE):
            raise NotFoundError(url)
        is_past_the_end = response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE
        if is_past_the_end and "Range" in headers:
            partial.unlink()
            return _attempt(url, partial, version, progress)
        response.raise_for_status()
        if response.headers.get("Content-Type", "").startswith("text/html"):
            raise NotFoundError(url)  # a page in the file's place
        goes_on = response.status_code == HTTPStatus.PARTIAL_CONTENT
        with partial.open("ab" if goes_on else "wb") as file:
            if not goes_on:
                stated = response.headers
                version.write_text(stated.get("ETag") or stated.get("Last-Modified", ""))
            [task], length = progress.task_ids, response.headers.get("Content-Length")
            progress.update(task, total=file.tell() + int(length) if length else None)
            for piece in response.iter_raw():
                file.write(piece)
                progress.update(task, completed=file.tell())
    return None
