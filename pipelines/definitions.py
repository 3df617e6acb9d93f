"""What `dagster dev` and `dagster asset materialize` load, for the folder that they run in."""

from pathlib import Path

from winnowrec.pipelines.orchestration.assembly import build_defs
from winnowrec.pipelines.start_up import tune_process

tune_process()
defs = build_defs(Path.cwd())
