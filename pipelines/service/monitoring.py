"""What an operator watches: metrics for Prometheus, an access log, and readiness."""

import json
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Histogram,
    generate_latest,
)
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from pydantic import BaseModel
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from winnowrec.assets.serving.answering import Answered
from winnowrec.assets.serving.offer import ListRequest
from winnowrec.data_lake.clock import now
from winnowrec.data_lake.live.store import Receipt

from .guard import IS_TRUSTED
from .served_models import ServedModels

SHARED_COUNTS = "PROMETHEUS_MULTIPROC_DIR"
"""Names the folder in which several workers keep their counts."""
_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.015, 0.025, 0.05, 0.1, 0.25, 1, 5)
_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")


class Metrics:
    """No label is a client's own text, so their number is bounded."""

    def __init__(self, models: ServedModels) -> None:
        self._models, self._registry = models, CollectorRegistry()
        own = None if SHARED_COUNTS in os.environ else self._registry
        if not own:
            MultiProcessCollector(self._registry)  # type: ignore[no-untyped-call]
        self._registry.register(self)
        self._requests = Histogram(
            "winnowrec_request_seconds",
            "How long each answer took.",
            ["method", "route", "status"],
            registry=own,
            buckets=_BUCKETS,
        )
        self._lists = Counter(
            "winnowrec_lists",
            "Lists that were served: full, short, empty, or popular for want of a history.",
            ["dataset", "kind", "outcome"],
            registry=own,
        )
        self._events = Counter(
            "winnowrec_events",
            "Live events: stored, duplicates or ignored.",
            ["dataset", "outcome"],
            registry=own,
        )

    def count_request(self, method: str, route: str, status: int, seconds: float) -> None:
        self._requests.labels(method, route, status).observe(seconds)

    def count_list(self, dataset: str, request: ListRequest, answered: Answered) -> None:
        length = len(answered.items)
        size = "full" if length == request.k else "short" if length else "empty"
        self._lists.labels(dataset, request.kind, "popular" if answered.is_popular else size).inc()

    def count_events(self, dataset: str, receipt: Receipt) -> None:
        for outcome, count in receipt._asdict().items():
            self._events.labels(dataset, outcome).inc(count)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        trained = GaugeMetricFamily(
            "winnowrec_champion_trained_timestamp_seconds",
            "When the champion in memory was trained.",
            labels=["dataset", "model", "run_id"],
        )
        faults = GaugeMetricFamily(
            "winnowrec_load_fault",
            "1 while the newest champion or rules cannot be loaded.",
            labels=["dataset"],
        )
        for dataset, status in self._models.statuses().items():
            faults.add_metric([dataset], bool(status.fault))
            if record := status.champion:
                seconds = record.finished_at.replace(tzinfo=UTC).timestamp()
                trained.add_metric([dataset, record.model, record.run_id], seconds)
        yield from (trained, faults)

    def as_text(self) -> bytes:
        return generate_latest(self._registry)


@dataclass
class Observer:
    """It notes a route's pattern, and never a URL or a header: those hold ids and tokens."""

    app: ASGIApp
    metrics: Metrics
    logs: bool

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started, status = time.perf_counter(), 500

        async def noting(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self.app(scope, receive, noting)
        finally:
            self._note(scope, status, time.perf_counter() - started)
        return None

    def _note(self, scope: Scope, status: int, seconds: float) -> None:
        method = scope["method"] if scope["method"] in _METHODS else "other"
        route = getattr(scope.get("route"), "path", "none")
        self.metrics.count_request(method, route, status, seconds)
        if self.logs:
            line = {
                "time": f"{now().isoformat(timespec='milliseconds')}Z",
                "client": (scope.get("client") or [None])[0],
                "method": method,
                "route": route,
                "dataset": scope.get("path_params", {}).get("dataset") if status < 400 else None,
                "status": status,
                "milliseconds": round(1000 * seconds, 2),
            }
            print(f"{json.dumps(line)}\n", end="", flush=True)  # one write, beside other workers'


class Champion(BaseModel):
    is_loaded: bool
    model: str | None = None
    run_id: str | None = None
    age_hours: float | None = None
    fault: str | None = None


class Readiness(BaseModel):
    is_ready: bool
    datasets: dict[str, Champion] = {}


def router(models: ServedModels, metrics: Metrics) -> APIRouter:
    routes = APIRouter(tags=["monitoring"])

    @routes.get("/health", response_class=Response)
    async def health() -> Response:
        """Says `ok` while the process answers. It needs no token."""
        return Response("ok")

    @routes.get("/ready", responses={503: {"model": Readiness}})
    async def ready(
        request: Request,
        response: Response,
        max_age_hours: Annotated[float | None, Query(gt=0)] = None,
    ) -> Readiness:
        """503 until each published champion is loaded. Without the token it names nothing."""
        datasets = {}
        for dataset, status in models.statuses().items():
            datasets[dataset] = one = Champion(is_loaded=bool(status.champion), fault=status.fault)
            if record := status.champion:
                one.model, one.run_id = record.model, record.run_id
                one.age_hours = (now() - record.finished_at).total_seconds() / 3600
        is_ready = bool(datasets) and all(
            one.age_hours is not None and one.age_hours <= (max_age_hours or one.age_hours)
            for one in datasets.values()
        )
        response.status_code = 200 if is_ready else 503
        return Readiness(is_ready=is_ready, datasets=datasets if request.scope[IS_TRUSTED] else {})

    @routes.get("/metrics", response_class=Response)
    def prometheus() -> Response:
        """In Prometheus's text format."""
        return Response(metrics.as_text(), media_type=CONTENT_TYPE_LATEST)

    return routes
