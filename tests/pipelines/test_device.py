"""Every tensor is on the picked device, shown without a GPU. `test_cuda.py` needs a real one."""

import asyncio
from types import SimpleNamespace

import pytest
import torch

from tests.feeds import champion, day, drop, retrain
from tests.pretend_gpu import CUDA, PretendGpu
from tests.shops import rows_of
from winnowrec.assets.cache.context import RunContext
from winnowrec.assets.search.simulated_search import Searching
from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.records.datasets import DatasetsFile
from winnowrec.models import device
from winnowrec.models.device import fast_dtype, pick_device
from winnowrec.models.errors import DeviceError
from winnowrec.models.recommenders.registry import BUILT_IN
from winnowrec.models.training import trainer
from winnowrec.pipelines import api
from winnowrec.pipelines.service.served_models import ServedModels

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="all tests run on the real one")
QUICK = {"epochs": 1, "neighbours": 5}


@pytest.fixture
def gpu(feed, monkeypatch):
    # Their code, since each module has imported the functions themselves.
    monkeypatch.setattr(fast_dtype, "__code__", (lambda device: torch.float32).__code__)
    api.run("shop", select=["text_features"], folder=feed)  # transformers sees through it
    monkeypatch.setattr(pick_device, "__code__", (lambda wanted: torch.device("cuda")).__code__)
    monkeypatch.setattr(trainer, "CHECKPOINT_SECONDS", 0)
    with PretendGpu():
        yield


def test_the_pretence_catches_a_tensor_left_behind(gpu):
    there = torch.ones(2, device=CUDA)
    assert (there + torch.ones(2).to(there.device)).cpu().numpy().tolist() == [2, 2]
    for mistake in (
        lambda: there + torch.ones(2),
        lambda: torch.ones(3)[there.long()],
        there.numpy,
    ):
        with pytest.raises(RuntimeError, match="CPU"):
            mistake()


@pytest.mark.slow
def test_every_model_trains_and_is_evaluated_on_the_gpu(feed, gpu):
    api.run("shop", models=list(BUILT_IN), settings=QUICK | {"batch_size": 600}, folder=feed)
    trained = rows_of(feed, "SELECT model FROM runs WHERE device = 'cuda' ORDER BY 1")
    assert trained == [(name,) for name in sorted(BUILT_IN)]


@pytest.mark.slow
def test_the_gates_lists_and_searches_work_on_the_gpu_from_a_champion_of_the_cpu(feed, gpu):
    before = champion(feed)
    assert len(api.recommend("shop", items=["i0", "i10"], folder=feed).items) == 10
    drop(feed, "day-2.csv", day(2))
    DatasetsFile(feed).update_settings("shop", QUICK | {"full_softmax_items": 1})
    retrain(feed)
    assert champion(feed) != before
    for method in ("winnow_eda", "ddm_aeda", "random"):
        Searching(RunContext(feed, "shop"), method, 0).result()
        search = api.search("shop", user="u1", method=method, folder=feed)
        search.answer(liked=search.shown["item_id"][:2])
        assert (len(search.liked), len(search.shown)) == (2, 10)


def test_device_cpu_keeps_retraining_serving_and_search_off_the_gpu(feed, monkeypatch):
    monkeypatch.setattr(device, "_gpu_computes", lambda: pytest.fail("the GPU was tried"))
    pretence = SimpleNamespace(**vars(torch) | {"cuda": SimpleNamespace(is_available=lambda: True)})
    monkeypatch.setattr(device, "torch", pretence)
    before = champion(feed)
    drop(feed, "day-2.csv", day(2))
    retrain(feed, settings={"device": "cpu"})
    assert champion(feed) != before
    assert rows_of(feed, "SELECT DISTINCT overrides FROM runs") == [("{}",)]
    DatasetsFile(feed).update_settings("shop", {"device": "cpu"})
    assert len(api.recommend("shop", items=["i0"], folder=feed).items) == 10
    assert len(api.search("shop", user="u1", folder=feed).shown) == 10
    assert asyncio.run(ServedModels(feed).get("shop")).knows("u1")


def test_a_missing_gpu_stops_a_retraining_and_no_other_model_takes_over(feed):
    before = champion(feed)
    drop(feed, "day-2.csv", day(2))
    with pytest.raises(InputError, match="'auto', 'cpu' or 'cuda'"):
        retrain(feed, settings={"device": "gpu"})
    with pytest.raises(DeviceError, match="finds no GPU"):
        retrain(feed, settings={"device": "cuda"})
    assert champion(feed) == before
