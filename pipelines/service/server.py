"""Listen on a port, in one process or several."""

import logging
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
import uvicorn
from fastapi import FastAPI
from uvicorn.supervisors import Multiprocess

from winnowrec.data_lake.errors import InputError
from winnowrec.pipelines.start_up import tune_process

from .app import LOOPBACK, build_app
from .monitoring import SHARED_COUNTS

_SHORTEST_TOKEN, _BACKLOG = 16, 2048
_SILENT_SECONDS = 120
"""After which a worker is taken for dead. Importing torch holds one up for long."""


def serve(
    folder: Path, host: str, port: int, token: str | None, workers: int, access_log: bool
) -> None:
    if host not in LOOPBACK and len(token or "") < _SHORTEST_TOKEN:
        raise InputError(
            f"Others can reach {host}. Set WINNOWREC_TOKEN to a secret of {_SHORTEST_TOKEN} or "
            "more characters, which requests must then send."
        )
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        raise InputError(
            f"Cannot listen: {error.strerror}. Choose another --port or --host."
        ) from error
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        address = f"http://{host}:{listener.getsockname()[1]}/"
        logging.getLogger("winnowrec").info(
            f"The pages are at {address}, and the API at {address}docs"
        )
        config = uvicorn.Config(
            partial(_app, folder, token, access_log, is_worker=workers > 1),
            factory=True,
            workers=workers,
            timeout_worker_healthcheck=_SILENT_SECONDS,
            log_level="warning",
            access_log=False,
            ws="none",
        )
        if workers == 1:
            uvicorn.Server(config).run([listener])
        else:
            with _shared_counts():
                Multiprocess(config, [listener]).run()


def _app(folder: Path, token: str | None, access_log: bool, *, is_worker: bool) -> FastAPI:
    if is_worker:
        tune_process()
    torch.set_num_threads(1)  # a retraining beside it would stall a second thread
    return build_app(folder, token, access_log)


@contextmanager
def _shared_counts() -> Iterator[None]:
    with TemporaryDirectory() as folder:
        os.environ[SHARED_COUNTS] = folder
        try:
            yield
        finally:
            del os.environ[SHARED_COUNTS]
