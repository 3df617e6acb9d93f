"""Where the arithmetic runs, and how precisely."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

import torch

from .errors import DeviceError

_GPU_IS_FULL = (
    "The GPU ran out of memory. Close other programs that use it, lower batch_size or an "
    "experiment's workers, or set device=cpu."
)
_MEMORY_IS_FULL = (
    "The machine ran out of memory. Lower batch_size, width or an experiment's workers."
)


def pick_device(wanted: str = "auto") -> torch.device:
    """`wanted` is the setting `device`. With auto, it is the GPU if torch can compute on one."""
    if wanted != "cpu" and torch.cuda.is_available() and _gpu_computes():
        return torch.device("cuda")
    if wanted == "cuda":
        raise DeviceError(
            f"device is cuda, but torch {torch.__version__} finds no GPU that it can compute on. "
            "Install a build of torch for this GPU and its driver, or set device=cpu."
        )
    return torch.device("cpu")


@cache
def _gpu_computes() -> bool:
    """torch also calls a GPU available that it has no kernels for."""
    try:
        with _naming_full_memory():
            torch.ones(1, device="cuda").add(1).item()
    except RuntimeError as error:
        reason = str(error).partition("\n")[0]
        logging.getLogger("winnowrec").warning("torch cannot compute on the GPU: %s", reason)
        return False
    return True


@contextmanager
def computing() -> Iterator[None]:
    """Around work with tensors: a seed repeats on a GPU, and a lack of memory is explained."""
    with _naming_full_memory(), _DETERMINISM.held():
        yield


@contextmanager
def _naming_full_memory() -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        # CUDA, cuBLAS and torch's allocator for the CPU differ only in their words.
        if isinstance(error, MemoryError) or "DefaultCPUAllocator" in str(error):
            raise DeviceError(_MEMORY_IS_FULL) from error
        if "out of memory" in str(error) or "_ALLOC_FAILED" in str(error):
            raise DeviceError(_GPU_IS_FULL) from error
        raise


class _Determinism:
    """torch has one switch for a whole process, so the last thread to finish turns it back."""

    def __init__(self) -> None:
        self._turn, self._holders = threading.Lock(), 0

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._turn:
            is_ours = self._holders > 0 or (
                torch.cuda.is_available() and not torch.are_deterministic_algorithms_enabled()
            )
            self._count(is_ours, 1)
        try:
            yield
        finally:
            with self._turn:
                self._count(is_ours, -1)

    def _count(self, is_ours: bool, change: int) -> None:
        if is_ours:
            self._holders += change
            torch.use_deterministic_algorithms(self._holders > 0, warn_only=self._holders > 0)


_DETERMINISM = _Determinism()


def fast_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the processor computes in it; emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.bfloat16 if native else torch.float32


def mixed_precision(device: torch.device) -> torch.autocast:
    """Run matrix products in `fast_dtype`."""
    enabled = fast_dtype(device) == torch.bfloat16
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled)


def side_by_side[Task, Result](
    work: Callable[[Task], Result], tasks: Sequence[Task]
) -> list[Result]:
    """In as many threads as torch has, for work that is mostly NumPy's, SciPy's or LightGBM's."""
    if (count := min(len(tasks), threads := torch.get_num_threads())) <= 1:
        return list(map(work, tasks))
    try:
        with ThreadPoolExecutor(count, initializer=_use_one_thread) as pool:
            return list(pool.map(work, tasks))
    finally:
        torch.set_num_threads(threads)  # which new threads start from


def _use_one_thread() -> None:
    torch.get_num_threads()  # its first call in a thread would undo the next line
    torch.set_num_threads(1)
