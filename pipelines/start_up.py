"""For a process that is ours from start to end."""

import atexit
import gc


def collect_garbage_less() -> None:
    """Full collections walk all that torch and Dagster have imported: a third of a short run."""
    gc.set_threshold(2000, 10, 1000)
    atexit.register(gc.freeze)
