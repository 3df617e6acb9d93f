"""The process that runs an experiment's job: `python -m THIS_MODULE JOB TAGS CONFIG_FILE`."""

import json
import sys
from pathlib import Path

import dagster as dg

from winnowrec.pipelines.start_up import tune_process

from .assembly import build_defs
from .dagster_internals import capture_interrupts


def job(name: str) -> dg.JobDefinition:
    return build_defs(Path.cwd()).resolve_job_def(name)


if __name__ == "__main__":
    tune_process()
    rebuilt = dg.build_reconstructable_job(f"{__package__}.sweep_process", "job", (sys.argv[1],))
    with capture_interrupts(), dg.DagsterInstance.get() as instance:
        config, tags = json.loads(Path(sys.argv[3]).read_text()), json.loads(sys.argv[2])
        sys.exit(not dg.execute_job(rebuilt, instance, run_config=config, tags=tags).success)
