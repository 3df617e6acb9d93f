"""Which device is picked, and what working on it does to the process. No GPU is needed."""

import threading

import pytest
import torch

from tests.models.planted import built, planted
from winnowrec.models import device
from winnowrec.models.device import computing, pick_device
from winnowrec.models.errors import DeviceError, ModelError
from winnowrec.models.training import trainer

is_deterministic = torch.are_deterministic_algorithms_enabled


@pytest.fixture
def gpu(monkeypatch):
    """Puts in a GPU whose first kernel raises the error that it is given, if any."""

    def put_in(error=None):
        def ones(size, device):
            if error:
                raise error
            return torch.zeros(size)

        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch, "ones", ones)

    device._gpu_computes.cache_clear()
    yield put_in
    device._gpu_computes.cache_clear()


def test_a_working_gpu_is_picked_unless_the_cpu_is_wanted(gpu):
    gpu()
    assert [pick_device(each).type for each in ("auto", "cuda", "cpu")] == ["cuda", "cuda", "cpu"]
    assert not is_deterministic()


def test_a_gpu_without_kernels_is_passed_over(gpu, caplog):
    gpu(RuntimeError("CUDA error: no kernel image is available for execution on the device"))
    assert pick_device().type == "cpu"
    assert "no kernel image" in caplog.text
    with pytest.raises(DeviceError, match="set device=cpu"):
        pick_device("cuda")


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB."),
        RuntimeError("CUDA error: out of memory"),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
    ],
)
def test_a_full_gpu_is_explained_and_tried_again(error, gpu):
    gpu(error)
    with pytest.raises(DeviceError, match="The GPU ran out of memory"):
        pick_device()
    gpu()
    assert pick_device().type == "cuda"


def test_a_lack_of_memory_is_explained_and_is_not_the_models_fault():
    with pytest.raises(DeviceError, match="The machine ran out of memory") as raised:
        built("bpr", planted()[0], width=1 << 48)
    assert not isinstance(raised.value, ModelError)
    with pytest.raises(RuntimeError, match="size of tensor"), computing():
        torch.ones(2) + torch.ones(3)


@pytest.mark.parametrize("callers_own", [False, True])
def test_a_training_is_deterministic_and_leaves_the_callers_choice(callers_own, monkeypatch):
    data, validation = planted()
    model, during = built("winnow", data, epochs=1), []

    def interrupt(epoch):
        during.append(is_deterministic())
        raise KeyboardInterrupt

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    torch.use_deterministic_algorithms(callers_own)
    try:
        with pytest.raises(KeyboardInterrupt):
            trainer.train(model, validation, 0, on_epoch=interrupt)
        assert (during, is_deterministic()) == ([True], callers_own)
        assert not torch.is_deterministic_algorithms_warn_only_enabled()
    finally:
        torch.use_deterministic_algorithms(False)


def test_determinism_lasts_until_the_last_thread_has_finished(gpu):
    gpu()
    started, may_finish = threading.Event(), threading.Event()

    @computing()
    def work():
        started.set()
        may_finish.wait(10)

    with computing():
        (thread := threading.Thread(target=work)).start()
        started.wait(10)
    meanwhile = is_deterministic()
    may_finish.set()
    thread.join()
    assert (meanwhile, is_deterministic()) == (True, False)
