"""Run an experiment's job in a process of its own, and follow it.

Its steps are processes, and multiprocessing would run the caller's script again in each of them.
"""

import json
import logging
import os
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Mapping
from contextlib import ExitStack
from importlib.resources import files
from pathlib import Path
from typing import Any

import dagster as dg

from winnowrec.assets.experiments.searches import Searches
from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.storage.store import LAKE_VARIABLE, Lake
from winnowrec.models.errors import ModelError

from .assembly import job_name
from .run_log import RunLog, failure_in

_POLL_SECONDS = 0.5
_TAG = "winnowrec/launch"


def run_experiment(
    folder: Path, name: str, dataset: str, run_config: Mapping[str, Any]
) -> list[dg.AssetMaterialization]:
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        home = os.environ.get("DAGSTER_HOME") or _dagster_home(scratch)
        instance = stack.enter_context(dg.DagsterInstance.from_config(home))
        tags = {_TAG: uuid.uuid4().hex}
        partition = {"dagster/partition": dataset} if name == Searches.name else {}
        arguments = job_name(name), json.dumps(tags | partition), str(scratch / "config.json")
        (scratch / "config.json").write_text(json.dumps(run_config))
        command = [sys.executable, "-m", f"{__package__}.sweep_process", *arguments]
        output = stack.enter_context((scratch / "output").open("w+", errors="replace"))
        environment = os.environ | {"DAGSTER_HOME": home, LAKE_VARIABLE: str(Lake.of(folder).root)}
        process = stack.enter_context(
            subprocess.Popen(command, cwd=folder, env=environment, stdout=output, stderr=output)
        )
        stack.callback(process.wait)
        stack.callback(process.terminate)  # if this process is interrupted
        events = _follow(process, instance, tags)
        if process.returncode:
            output.seek(0)
            raise _failure(name, events, output.read())
    return [event.materialization for event in events if event.is_step_materialization]


def _dagster_home(scratch: Path) -> str:
    template = files("winnowrec.pipelines").joinpath("templates/dagster.yaml")
    (scratch / template.name).write_bytes(template.read_bytes())
    return str(scratch)


def _follow(
    process: subprocess.Popen[bytes], instance: dg.DagsterInstance, tags: dict[str, str]
) -> list[dg.DagsterEvent]:
    log, running = None, True
    while running:
        time.sleep(_POLL_SECONDS)
        running = process.poll() is None
        if not log and (found := instance.get_run_ids(dg.RunsFilter(tags=tags))):
            log = RunLog(instance, found[0])
        for message in log.new_messages() if log else []:
            logging.getLogger("winnowrec").info(message)
    return log.events if log else []


def _failure(name: str, events: list[dg.DagsterEvent], output: str) -> Exception:
    if isinstance(failure := failure_in(events), InputError | ModelError):
        return failure
    last = str(failure or output).strip().splitlines()[-1:]
    return ModelError(
        f"{name} stopped. {''.join(last)}\nIts finished trials are kept for the next run."
    )
