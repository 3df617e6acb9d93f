"""Steps on Celery workers: the worker itself, and an executor that notices when one has died."""

import sys
import threading
import time
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

from celery import Celery, signals, states
from celery.exceptions import WorkerLostError
from dagster import DagsterEvent, DagsterSubprocessError
from dagster_celery.executor import CeleryExecutor
from dagster_celery.make_app import make_app
from dagster_celery.tasks import create_task
from kombu.exceptions import OperationalError

from winnowrec.assets.cache import shared_work
from winnowrec.assets.features import encoding
from winnowrec.data_lake.errors import InputError

from . import PRELOADING
from .dagster_internals import RetryMode
from .run_log import RunLog

SILENT_SECONDS = 20.0
"""A worker that has not answered for this long counts as dead."""
_PING_SECONDS = 1.0
_CELERY_SETTINGS = {
    "task_track_started": True,  # records which worker has a step
    "worker_disable_prefetch": True,  # a dead worker then holds only the steps that it began
    "worker_max_tasks_per_child": 1,  # gives each step's memory back
    "accept_content": ["json"],
}


class WatchedExecutor(CeleryExecutor):
    """dagster-celery alone would wait for ever on a step whose worker was killed."""

    def __init__(self, broker: str) -> None:
        super().__init__(RetryMode.DISABLED, broker, broker, config_source=_CELERY_SETTINGS)

    def execute(self, plan_context: Any, execution_plan: Any) -> Iterator[DagsterEvent]:
        app, ended = make_app(self.app_args()), threading.Event()
        _require_a_worker(app)
        sent: list[str] = []

        def note(headers: dict[str, str], **_: object) -> None:
            sent.append(headers["id"])

        signals.after_task_publish.connect(note)
        log = RunLog(plan_context.instance, plan_context.dagster_run.run_id)
        watch = threading.Thread(target=_watch, args=(app, sent, log, ended), daemon=True)
        watch.start()
        try:
            yield from super().execute(plan_context, execution_plan)
        except DagsterSubprocessError as error:
            if all(i.cls_name == WorkerLostError.__name__ for i in error.subprocess_error_infos):
                raise InputError(
                    "A worker is gone, and with it the trials that it had begun. The others are "
                    "kept, and the same command goes on from here."
                ) from error
            raise
        finally:
            ended.set()
            watch.join()


def work(broker: str, processes: int) -> None:
    """Serve steps until stopped."""
    import_module(PRELOADING)
    app = make_app(WatchedExecutor(broker).app_args())
    create_task(app)
    app.task(_help, name=shared_work.TASK, ignore_result=True)
    name = f"winnowrec-{time.time_ns():x}@%h"  # several may run on one host
    options = ["--concurrency", str(processes), "--hostname", name, "--loglevel", "WARNING"]
    app.worker_main(["worker", *options, "--without-mingle", "--without-gossip"])


def _help(folder: str) -> None:
    from winnowrec.assets.serving.list_parts import LISTING, on_a_worker

    preparers = {encoding.ENCODING: encoding.on_a_worker, LISTING: on_a_worker}
    shared_work.help_with(Path(folder), preparers)


def _answering(app: Celery) -> set[str]:
    return {name for reply in app.control.ping(timeout=_PING_SECONDS) for name in reply}


def _require_a_worker(app: Celery) -> None:
    deadline, place = time.monotonic() + SILENT_SECONDS, app.connection().as_uri()
    try:
        while not _answering(app):
            if time.monotonic() > deadline:
                raise InputError(f"No worker answers at {place}. Start one: winnowrec worker")
    except OperationalError as error:
        raise InputError(f"Cannot reach the broker at {place}: {error}") from error


def _watch(app: Celery, sent: list[str], log: RunLog, ended: threading.Event) -> None:
    """Show what the steps log, and fail those whose worker is gone or that none is left for."""
    heard: dict[str | None, float] = {}
    while not ended.is_set():
        now = time.monotonic()
        if workers := _answering(app):
            heard |= dict.fromkeys([None, *workers], now)
        for task in list(sent):
            meta = app.backend.get_task_meta(task)
            worker = meta["result"]["hostname"] if meta["status"] == states.STARTED else None
            if meta["status"] in states.READY_STATES:
                sent.remove(task)
            elif now - heard.setdefault(worker, now) > SILENT_SECONDS:
                app.backend.mark_as_failure(task, WorkerLostError(worker))
        sys.stderr.writelines(f"{message}\n" for message in log.new_messages())
    sys.stderr.writelines(f"{message}\n" for message in log.new_messages())
