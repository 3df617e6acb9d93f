"""Put the service together for one working folder."""

import json
import logging
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import torch
import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.middleware.trustedhost import TrustedHostMiddleware

from winnowrec.data_lake.errors import ConflictError, InputError, NotFoundError
from winnowrec.models.errors import DeviceError, ModelError

from . import list_routes, search_routes
from .guard import Guard
from .pages import routes as page_routes
from .served_models import ServedModels

_LOOPBACK = ("127.0.0.1", "localhost")
_SHORTEST_TOKEN, _BACKLOG = 16, 2048
_STATUSES: dict[type[Exception], int] = {NotFoundError: 404, ConflictError: 409, DeviceError: 503}


def build_app(folder: Path, token: str | None = None) -> FastAPI:
    models = ServedModels(folder)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        with models.watching():
            yield

    app = FastAPI(title="winnowrec", lifespan=lifespan, docs_url=None, redoc_url=None)
    app.add_middleware(Guard, token)
    if not token:  # or any site could read from here, by pointing a name of its own at this machine
        app.add_middleware(TrustedHostMiddleware, allowed_hosts=_LOOPBACK)
    for kind in (DeviceError, InputError, ModelError):
        app.add_exception_handler(kind, _explain)
    app.exception_handler(RequestValidationError)(_list_problems)
    app.include_router(list_routes.router(models))
    app.include_router(search_routes.router(folder))
    app.add_route("/health", lambda request: Response("ok"))
    app.include_router(page_routes.router(folder, models))
    return app


def serve(folder: Path, host: str, port: int, token: str | None) -> None:
    if host not in _LOOPBACK and len(token or "") < _SHORTEST_TOKEN:
        raise InputError(
            f"Others can reach {host}. Set WINNOWREC_TOKEN to a secret of {_SHORTEST_TOKEN} or "
            "more characters, which requests must then send."
        )
    torch.set_num_threads(1)  # a retraining beside it would stall a second thread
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
            f"The search page is at {address}, and the API at {address}docs"
        )
        config = uvicorn.Config(build_app(folder, token), log_level="warning", ws="none")
        uvicorn.Server(config).run([listener])


def _explain(request: Request, error: Exception) -> Response:
    return JSONResponse({"detail": str(error)}, _STATUSES.get(type(error), 400))


def _list_problems(request: Request, error: RequestValidationError) -> Response:
    """Without the input, which may be NaN or bytes, and in ASCII, which can hold any key."""
    problems = [{key: one[key] for key in ("type", "loc", "msg")} for one in error.errors()]
    return Response(json.dumps({"detail": problems}), 422, media_type="application/json")
