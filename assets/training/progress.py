"""How a training's epochs are shown: as one bar on a terminal, and else as a line each."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Column


@contextmanager
def epoch_progress(
    label: str, most_epochs: int, log: Callable[[str], None]
) -> Iterator[Callable[[int, str], None]]:
    """Gives what to call with each epoch's number and summary."""
    logger = logging.getLogger("winnowrec")
    streams = (h.stream for h in logger.handlers if isinstance(h, logging.StreamHandler))
    console = Console(file=next(streams, None), stderr=True)
    if not (most_epochs and console.is_interactive and logger.isEnabledFor(logging.INFO)):
        yield lambda number, summary: log(f"{label}: {summary}")
        return
    # The text takes the columns that are left, so that a narrow terminal cuts it and not the bar.
    text = TextColumn("{task.description}", table_column=Column(ratio=1, no_wrap=True))
    columns = BarColumn(12), TimeElapsedColumn(), text
    with Progress(*columns, console=console, transient=True, expand=True) as bar:
        task = bar.add_task("", total=most_epochs)
        yield lambda number, summary: bar.update(task, completed=number, description=summary)
    if last := bar.tasks[0].description:
        log(f"{label}: {last}")
