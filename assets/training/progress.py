"""How a training's epochs are shown: as one bar on a terminal, and else as a line each."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn


@contextmanager
def epoch_progress(
    label: str, most_epochs: int, log: Callable[[str], None]
) -> Iterator[Callable[[int, str], None]]:
    """Gives what to call with each epoch's number and summary."""
    console = Console(stderr=True)
    if not console.is_interactive or not logging.getLogger("winnowrec").isEnabledFor(logging.INFO):
        yield lambda number, summary: log(f"{label}: {summary}")
        return
    text = TextColumn("{task.description}", markup=False)
    with Progress(BarColumn(20), TimeElapsedColumn(), text, console=console, transient=True) as bar:
        task = bar.add_task(label, total=most_epochs)
        yield lambda n, summary: bar.update(task, completed=n, description=f"{label}: {summary}")
    if bar.tasks[0].completed:
        log(bar.tasks[0].description)
