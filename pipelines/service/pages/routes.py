"""The pages and their files."""

from importlib.resources import files
from pathlib import Path

from fastapi import APIRouter, Request, Response

from winnowrec.pipelines.service.served_models import ServedModels

_FILES = {
    "/": ("search.html", "text/html"),
    "/search.js": ("search.js", "text/javascript"),
    "/search.css": ("search.css", "text/css"),
}
_HEADERS = {"Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'"}


def router(folder: Path, models: ServedModels) -> APIRouter:
    routes = APIRouter(include_in_schema=False)
    for path in _FILES:
        routes.add_route(path, _file, include_in_schema=False)
    return routes


def _file(request: Request) -> Response:
    name, kind = _FILES[request.url.path]
    return Response((files(__package__) / name).read_bytes(), 200, _HEADERS, kind)
