"""Time a command, with the peak memory of all its processes together."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil
from measuring import Measured

_POLL_SECONDS = 0.05


def program(name: str) -> str:
    return str(Path(sys.executable).with_name(name))


def resident_gigabytes(process: psutil.Process) -> float:
    """Pages that its processes share count once for each."""
    total = 0
    with suppress(psutil.NoSuchProcess):
        for each in [process, *process.children(recursive=True)]:
            total += each.memory_info().rss
    return total / 2**30


def timed(command: Sequence[str], folder: Path) -> Measured:
    """Its result is the command's output."""
    with tempfile.TemporaryFile("w+") as output:
        started, peak = time.perf_counter(), 0.0
        process = psutil.Popen(
            command, cwd=folder, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
        while process.poll() is None:
            peak = max(peak, resident_gigabytes(process))
            with suppress(psutil.TimeoutExpired):
                process.wait(_POLL_SECONDS)
        seconds = time.perf_counter() - started
        output.seek(0)
        if process.returncode:
            raise subprocess.SubprocessError(f"{command} failed:\n{output.read()[-2000:]}")
        return Measured(seconds, peak, output.read())
