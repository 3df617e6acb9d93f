"""Put the service together for one working folder."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.middleware.trustedhost import TrustedHostMiddleware

from winnowrec.data_lake.errors import ConflictError, InputError, NotFoundError, UnavailableError
from winnowrec.models.errors import DeviceError, ModelError

from . import list_routes, live_routes, monitoring, search_routes
from .guard import Guard
from .pages import routes as page_routes
from .served_models import ServedModels

LOOPBACK = ("127.0.0.1", "localhost")
_STATUSES: dict[type[Exception], int] = {
    NotFoundError: 404,
    ConflictError: 409,
    DeviceError: 503,
    UnavailableError: 503,
}


def build_app(folder: Path, token: str | None = None, access_log: bool = False) -> FastAPI:
    models = ServedModels(folder)
    metrics = monitoring.Metrics(models)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        with models.watching():
            yield

    app = FastAPI(title="winnowrec", lifespan=lifespan, docs_url=None, redoc_url=None)
    app.add_middleware(Guard, token)
    if not token:  # or any site could read from here, by pointing a name of its own at this machine
        app.add_middleware(TrustedHostMiddleware, allowed_hosts=LOOPBACK)
    app.add_middleware(monitoring.Observer, metrics, access_log)
    for kind in (DeviceError, InputError, ModelError):
        app.add_exception_handler(kind, _explain)
    app.exception_handler(RequestValidationError)(_list_problems)
    for routes in (list_routes, live_routes, monitoring):
        app.include_router(routes.router(models, metrics))
    app.include_router(search_routes.router(folder))
    app.include_router(page_routes.router(folder, models))
    return app


def _explain(request: Request, error: Exception) -> Response:
    return JSONResponse({"detail": str(error)}, _STATUSES.get(type(error), 400))


def _list_problems(request: Request, error: RequestValidationError) -> Response:
    """Without the input, which may be NaN or bytes, and in ASCII, which can hold any key."""
    problems = [{key: one[key] for key in ("type", "loc", "msg")} for one in error.errors()]
    return Response(json.dumps({"detail": problems}), 422, media_type="application/json")
