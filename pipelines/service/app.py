"""Put the service together for one working folder."""

import logging
import socket
from importlib.resources import files
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from starlette.middleware.trustedhost import TrustedHostMiddleware

from winnowrec.data_lake.errors import ConflictError, InputError, NotFoundError
from winnowrec.models.errors import ModelError

from . import search_routes

_HOST = "127.0.0.1"
_STATUSES: dict[type[Exception], int] = {NotFoundError: 404, ConflictError: 409}
_PAGE_FILES = {
    "/": ("search.html", "text/html"),
    "/search.js": ("search.js", "text/javascript"),
    "/search.css": ("search.css", "text/css"),
}
_PAGE_HEADERS = {"Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'"}


def build_app(folder: Path) -> FastAPI:
    app = FastAPI(title="winnowrec", docs_url=None, redoc_url=None)  # those load outside scripts
    # Otherwise any site could read from here, by pointing a name of its own at this machine.
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=[_HOST, "localhost"])
    for kind in (InputError, ModelError):
        app.add_exception_handler(kind, _explain)
    app.include_router(search_routes.router(folder))
    for path in _PAGE_FILES:
        app.add_route(path, _page_file, include_in_schema=False)
    return app


def serve(folder: Path, port: int) -> None:
    with socket.create_server((_HOST, port)) as listener:
        address = f"http://{_HOST}:{listener.getsockname()[1]}/"
        logging.getLogger("winnowrec").info(f"The search page is at {address} (Ctrl-C stops it)")
        uvicorn.Server(uvicorn.Config(build_app(folder), log_level="warning")).run([listener])


def _explain(request: Request, error: Exception) -> Response:
    return JSONResponse({"detail": str(error)}, _STATUSES.get(type(error), 400))


def _page_file(request: Request) -> Response:
    name, kind = _PAGE_FILES[request.url.path]
    return Response((files(__package__) / name).read_bytes(), 200, _PAGE_HEADERS, kind)
