"""Time one call in a fresh process, so that its peak memory is its own."""

import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context
from typing import Any, NamedTuple


class Measured(NamedTuple):
    seconds: float
    gigabytes: float
    result: Any

    def __str__(self) -> str:
        return f"{self.seconds:.4g} s, {self.gigabytes:.2f} GB"


def measured(work: Callable[..., Any], *arguments: Any, imports: tuple[str, ...] = ()) -> Measured:
    """`imports` are loaded before the clock starts."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_run, work, arguments, imports).result()


def _run(
    work: Callable[..., Any], arguments: tuple[Any, ...], imports: tuple[str, ...]
) -> Measured:
    for module in imports:
        import_module(module)
    started = time.perf_counter()
    result = work(*arguments)
    seconds = time.perf_counter() - started
    return Measured(seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20, result)
