import os
import shutil

import pytest
from filelock import FileLock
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


def built_once(build):
    """A fixture of the folder that `build` fills, which all of pytest's workers share."""

    def folder(tmp_path_factory):
        own = tmp_path_factory.getbasetemp()
        path = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / build.__name__
        with FileLock(path.with_suffix(".lock")):
            if not (done := path.with_suffix(".done")).exists():
                path.mkdir()
                build(path)
                done.touch()
        return path

    return pytest.fixture(folder, scope="session", name=build.__name__)


@built_once
def _finished_shop(folder):
    api.run("shop", folder=add_shop(folder, content=True))


@pytest.fixture
def shop(_finished_shop, tmp_path):
    """A copy of a working folder in which the whole chain has run, under an awkward name."""
    return shutil.copytree(_finished_shop, tmp_path / "Jo's shop [k=1]", symlinks=True)


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with listening() as running:
        yield running


@built_once
def _served_feed(folder):
    retrain(add_feed(folder))


@pytest.fixture
def feed(_served_feed, tmp_path):
    """A copy of a working folder whose shop has two drops and a champion."""
    return shutil.copytree(_served_feed, tmp_path / "a shop [1]", symlinks=True)


@built_once
def _served_store(folder):
    add_store(folder)


@pytest.fixture
def store(_served_store, tmp_path):
    """A copy of a working folder with the shop of `tests.stores`, and a champion."""
    return shutil.copytree(_served_store, tmp_path / "store", symlinks=True)


@built_once
def _cheaply_served_feed(folder):
    add_feed(folder)
    configure(folder, 'candidates = ["item_knn"]\nmargin = 0.99')
    configure(folder, "allow_repeats = true\nlist_length = 5")
    retrain(folder)


@pytest.fixture
def cheap_feed(_cheaply_served_feed, tmp_path):
    """As `feed`, with short lists that hold repeats, from a model that needs no epochs."""
    return shutil.copytree(_cheaply_served_feed, tmp_path / "a cheap shop [1]", symlinks=True)
