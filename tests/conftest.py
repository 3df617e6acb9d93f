import shutil

import pytest
from hypothesis import settings

from tests.feeds import add_feed, configure, retrain
from tests.loopback import listening
from tests.shops import add_shop
from tests.stores import add_store
from winnowrec.pipelines import api
from winnowrec.pipelines.start_up import tune_process

tune_process()
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def _away_from_the_developers_own_lake():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("WINNOWREC_LAKE", raising=False)
        patch.delenv("DAGSTER_HOME", raising=False)
        yield


@pytest.fixture(params=["float32", "bfloat16"])
def precision(request, monkeypatch):
    """Runs a test as on a processor without bfloat16, and as on one with it."""
    import torch

    native = request.param == "bfloat16"
    capabilities = {**torch.cpu.get_capabilities(), "avx512_bf16": native}
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **options: native)
    return getattr(torch, request.param)


@pytest.fixture(scope="session")
def _finished_shop(tmp_path_factory):
    folder = add_shop(tmp_path_factory.mktemp("shop"), content=True)
    api.run("shop", folder=folder)
    return folder


@pytest.fixture
def shop(_finished_shop, tmp_path):
    """A copy of a working folder in which the whole chain has run, under an awkward name."""
    return shutil.copytree(_finished_shop, tmp_path / "Jo's shop [k=1]", symlinks=True)


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with listening() as running:
        yield running


@pytest.fixture(scope="session")
def _served_feed(tmp_path_factory):
    folder = add_feed(tmp_path_factory.mktemp("feed"))
    retrain(folder)
    return folder


@pytest.fixture
def feed(_served_feed, tmp_path):
    """A copy of a working folder whose shop has two drops and a champion."""
    return shutil.copytree(_served_feed, tmp_path / "a shop [1]", symlinks=True)


@pytest.fixture(scope="session")
def _served_store(tmp_path_factory):
    return add_store(tmp_path_factory.mktemp("store"))


@pytest.fixture
def store(_served_store, tmp_path):
    """A copy of a working folder with the shop of `tests.stores`, and a champion."""
    return shutil.copytree(_served_store, tmp_path / "store", symlinks=True)


@pytest.fixture(scope="session")
def _cheaply_served_feed(tmp_path_factory):
    folder = add_feed(tmp_path_factory.mktemp("cheap"))
    configure(folder, 'candidates = ["item_knn"]\nmargin = 0.99')
    configure(folder, "allow_repeats = true\nlist_length = 5")
    retrain(folder)
    return folder


@pytest.fixture
def cheap_feed(_cheaply_served_feed, tmp_path):
    """As `feed`, with short lists that hold repeats, from a model that needs no epochs."""
    return shutil.copytree(_cheaply_served_feed, tmp_path / "a cheap shop [1]", symlinks=True)
