"""The process that runs an experiment's job: `python -m THIS_MODULE JOB TAGS CONFIG_FILE`."""

import json
import sys
from multiprocessing import forkserver
from pathlib import Path
from typing import TYPE_CHECKING

from winnowrec.pipelines.start_up import tune_process

from . import PRELOADING

if TYPE_CHECKING:
    from dagster import JobDefinition


def job(name: str) -> JobDefinition:
    from .assembly import build_defs

    return build_defs(Path.cwd()).resolve_job_def(name)


def main(name: str, tags: str, config_file: str) -> None:
    tune_process()
    config = json.loads(Path(config_file).read_text())
    if "broker" not in config["execution"]["config"]:
        # The steps' parent then does its imports while this process does its own.
        forkserver.set_forkserver_preload([PRELOADING])
        forkserver.ensure_running()
    import dagster as dg

    from .dagster_internals import capture_interrupts

    rebuilt = dg.build_reconstructable_job(f"{__package__}.sweep_process", "job", (name,))
    with capture_interrupts(), dg.DagsterInstance.get() as instance:
        ended = dg.execute_job(rebuilt, instance, run_config=config, tags=json.loads(tags))
        sys.exit(not ended.success)


if __name__ == "__main__":
    main(*sys.argv[1:])
