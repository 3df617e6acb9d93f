"""Where a run's steps go: this process, local processes, or Celery workers."""

from collections.abc import Mapping
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import dagster as dg
import joblib
import psutil

from winnowrec.assets.cache.experiment_settings import ExecutionSettings, execution_in
from winnowrec.assets.experiments.definitions import has_experiments
from winnowrec.data_lake.errors import InputError

from . import PRELOADING

_BYTES_A_WORKER = 3 << 30
_OWN_CGROUPS, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}
"""By the controller's name in versions 2 and 1 of cgroups."""

_CONFIG = {
    "workers": dg.Field(int, is_required=False, description="Local processes for trials."),
    "broker": dg.Field(str, is_required=False, description="A Redis URL, to use Celery workers."),
}


def execution_settings(folder: Path, *layers: Mapping[str, Any]) -> ExecutionSettings:
    settings = execution_in(folder, *layers)
    if settings.broker and not find_spec("dagster_celery"):
        raise InputError("`broker` needs Celery. Install winnowrec with its extra [celery].")
    return settings


def build_executor(folder: Path) -> dg.ExecutorDefinition:
    @dg.executor(name="winnowrec", config_schema=_CONFIG)
    def executor(context: dg.InitExecutorContext) -> dg.Executor:
        if not has_experiments(context.job.get_definition()):
            # Each stage already uses every core, and a process of its own would cost it seconds.
            return _created(dg.in_process_executor, context, {})
        settings = execution_settings(folder, context.executor_config)
        if settings.broker:
            from .celery_workers import WatchedExecutor

            return WatchedExecutor(settings.broker)
        local = {
            "max_concurrent": settings.workers or _default_workers(),
            "start_method": {"forkserver": {"preload_modules": [PRELOADING]}},
        }
        return _created(dg.multiprocess_executor, context, local)

    return executor


def _default_workers() -> int:
    return max(1, min(int(joblib.cpu_count()), _usable_memory() // _BYTES_A_WORKER))


def _usable_memory() -> int:
    """The machine's bytes, or the lowest limit of this process's cgroup and those above it."""
    limits = [psutil.virtual_memory().total]
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else []:
        _, controller, path = line.split(":", 2)
        if name := _LIMIT_FILES.get(controller):
            own = Path(path.lstrip("/"))
            for group in (own, *own.parents):
                with suppress(OSError, ValueError):  # hidden by a container, or "max"
                    limits.append(int((_CGROUPS / controller / group / name).read_text()))
    return min(limits)


def _created(
    kind: dg.ExecutorDefinition, context: dg.InitExecutorContext, config: dict[str, Any]
) -> dg.Executor:
    create: Any = kind.executor_creation_fn
    made: dg.Executor = create(
        context._replace(executor_config={"retries": {"disabled": {}}, **config})
    )
    return made
