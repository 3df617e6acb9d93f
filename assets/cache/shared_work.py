"""Long work in parts, which any Celery workers help with.

The parts and their results are files in the lake, each under a lock. The run that needs them does
whatever nobody else has done, so it never depends on a worker or on the broker.
"""

import logging
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any

import polars as pl
from filelock import FileLock, Timeout
from pydantic import BaseModel

from winnowrec.data_lake.storage.files import write_atomically

from .context import RunContext
from .experiment_settings import execution_in

TASK, QUEUE = "winnowrec.help", "dagster"
_MOST_HELPERS, _CONNECTING_SECONDS = 256, 5
_JOB = "job.json"

Work = Callable[[pl.DataFrame], pl.DataFrame]
Preparer = Callable[[RunContext, dict[str, Any]], Work | None]
"""From a job's arguments to the same work on a worker; None if its results would differ there."""


class _Job(BaseModel):
    kind: str
    arguments: dict[str, Any]
    folder: Path
    dataset: str
    overrides: dict[str, Any]
    parts: int


def in_parts(
    context: RunContext,
    parts: Sequence[pl.DataFrame],
    work: Work,
    kind: str,
    arguments: dict[str, Any],
) -> Iterator[pl.DataFrame]:
    """`map(work, parts)`. A worker finds its `Preparer` by `kind`, and gives it `arguments`."""
    if len(parts) <= 1 or not (broker := execution_in(context.folder).broker):
        yield from map(work, parts)
        return
    job = _Job(
        kind=kind, arguments=arguments, folder=context.folder, dataset=context.name,
        overrides=dict(context.overrides), parts=len(parts),
    )  # fmt: skip
    with context.lake.drafting(uuid.uuid4().hex) as folder:
        files = [_Part(folder / str(number)) for number in range(len(parts))]
        for file, part in zip(files, parts, strict=True):
            part.write_ipc(file.path)
        write_atomically(folder / _JOB, job.model_dump_json())
        _call_workers(context, broker, folder, min(len(parts) - 1, _MOST_HELPERS))
        for number, file in enumerate(files):
            # While a worker has this part, there are later ones to do.
            for later in files[number:]:
                if not file.is_done:
                    later.do(work, waits=False)
            file.do(work, waits=True)
            yield pl.read_ipc(file.result.read_bytes())


def help_with(folder: Path, preparers: Mapping[str, Preparer]) -> None:
    """What a worker does. The folder goes when its run has all that it needs, or has failed."""
    with suppress(FileNotFoundError):
        job = _Job.model_validate_json((folder / _JOB).read_bytes())
        files = [_Part(folder / str(number)) for number in range(job.parts)]
        if all(file.is_done for file in files):
            return
        context = RunContext(job.folder, job.dataset, job.overrides)
        if not (work := preparers[job.kind](context, job.arguments)):
            logging.getLogger("winnowrec").warning(
                "No help with %s: this worker's code, encoder or precision differs.", job.kind
            )
            return
        for file in files:
            file.do(work, waits=False)


@dataclass(frozen=True)
class _Part:
    path: Path

    @property
    def result(self) -> Path:
        return self.path.with_suffix(".result")

    @property
    def is_done(self) -> bool:
        return self.result.exists()

    def do(self, work: Work, *, waits: bool) -> None:
        """Unless it is done. The system frees the lock of a worker that dies."""
        if self.is_done:
            return
        rows = self.path.read_bytes()
        with suppress(Timeout), FileLock(self.path.with_suffix(".lock"), blocking=waits):
            if not self.is_done:
                work(pl.read_ipc(rows)).write_ipc(made := BytesIO())
                write_atomically(self.result, made.getvalue())


def _call_workers(context: RunContext, broker: str, folder: Path, count: int) -> None:
    try:
        from celery import Celery
        from kombu.exceptions import OperationalError
    except ImportError:
        context.log("`broker` needs the extra [celery], so no worker helps.")
        return
    options = {"socket_connect_timeout": _CONNECTING_SECONDS, "max_retries": 0}
    with Celery(broker=broker, broker_transport_options=options, set_as_current=False) as app:
        try:
            for _ in range(count):
                app.send_task(TASK, [str(folder)], queue=QUEUE, retry=False)
        except OperationalError as error:
            context.log(f"The broker does not answer, so no worker helps: {error}")
