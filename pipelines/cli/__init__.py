"""The `winnowrec` command: arguments in, tables and short messages out.

Each command imports what it needs, so that `--help` and `sql` start at once.
"""

import logging
import os
import sys
from io import TextIOWrapper

from typer import Typer

from winnowrec.data_lake.errors import InputError
from winnowrec.models.errors import ModelError
from winnowrec.pipelines.start_up import tune_process

from . import datasets, maintenance, runs, serving
from .output import printable

app = Typer(
    help="From raw ratings, text and images to trained recommenders.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for group in (datasets, runs, serving, maintenance):
    app.add_typer(group.app)


def main() -> None:
    tune_process()
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    progress = logging.getLogger("winnowrec")
    # With DAGSTER_HOME, Dagster sends a step's stderr to a file. A copy stays a terminal.
    stream = os.fdopen(os.dup(2), "w", errors="backslashreplace") if os.isatty(2) else None
    progress.addHandler(logging.StreamHandler(stream))
    progress.setLevel(logging.INFO)
    progress.propagate = False  # a library may have given the root logger a handler too
    try:
        app()
    except (InputError, ModelError, OSError) as error:
        sys.exit("Error: " + "\n".join(map(printable, str(error).splitlines())))
