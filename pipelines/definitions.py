"""What `dagster dev` and `dagster asset materialize` load, for the folder that they run in."""

from pathlib import Path

from winnowrec.pipelines.assembly import build_defs

defs = build_defs(Path.cwd())
