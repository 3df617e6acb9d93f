"""Workers help with encoding and listing, and a run needs none of them."""

import shutil
import socket
import threading

import polars as pl
import pytest

from tests.feeds import configure, retrain
from tests.shops import add_shop, rows_of
from winnowrec.assets.cache import shared_work
from winnowrec.assets.cache.context import RunContext
from winnowrec.assets.features import encoding
from winnowrec.assets.serving import list_parts
from winnowrec.data_lake.storage import vector_cache
from winnowrec.pipelines import api
from winnowrec.pipelines.orchestration import celery_workers

PARTS = [pl.DataFrame({"n": [n]}) for n in range(6)]


@pytest.fixture
def broker():
    """A block that names a port of ours, where nothing listens."""
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        yield f'[experiments]\nbroker = "redis://127.0.0.1:{ours.getsockname()[1]}"'


@pytest.fixture
def context(tmp_path, broker):
    configure(add_shop(tmp_path), broker)
    return RunContext(tmp_path, "shop", log=(said := []).append), said


def doubled(context, work=lambda part: part * 2):
    return pl.concat(shared_work.in_parts(context, PARTS, work, "doubling", {}))["n"].to_list()


def test_without_an_answering_broker_the_run_does_it_all(context):
    assert doubled(context[0]) == [0, 2, 4, 6, 8, 10]
    assert "no worker helps" in context[1][0]
    assert not list(context[0].lake.root.glob("drafts/*"))


def test_the_run_goes_on_beside_a_worker_and_takes_over_the_part_that_it_fails_in(
    context, monkeypatch
):
    has_begun, may_fail, here = threading.Event(), threading.Event(), []

    def there(part):
        if part.item() == 1:
            has_begun.set()
            may_fail.wait(60)
            raise FileNotFoundError
        return part * 2

    def call(context, broker, folder, count):
        preparers = {"doubling": lambda *_: there}
        threading.Thread(target=shared_work.help_with, args=(folder, preparers)).start()
        has_begun.wait(60)

    def work(part):
        here.append(part.item())
        if part.item() == 5:
            may_fail.set()
        return part * 2

    monkeypatch.setattr(shared_work, "_call_workers", call)
    assert doubled(context[0], work) == [0, 2, 4, 6, 8, 10]
    assert here == [2, 3, 4, 5, 1]


@pytest.fixture
def helped(monkeypatch):
    """For each job, how many parts a worker had done before the run began any."""
    done = []

    def call(context, broker, folder, count):
        celery_workers._help(str(folder))
        done.append(len(list(folder.glob("*.result"))))

    monkeypatch.setattr(shared_work, "_call_workers", call)
    monkeypatch.setattr(list_parts, "_PART_USERS", 80)
    monkeypatch.setattr(vector_cache, "_CHUNK", 16)
    return done


@pytest.mark.slow
def test_a_workers_lists_are_the_runs_own(feed, broker, helped, tmp_path):
    configure(feed, "list_length = 7")
    retrain(alone := shutil.copytree(feed, tmp_path / "alone", symlinks=True))
    configure(feed, broker)
    retrain(feed)
    assert helped == [3]
    for table in ("recommendations", "recommendations_new", "recommendations_again"):
        query = f"FROM {table} ORDER BY ALL"
        assert rows_of(feed, query) == rows_of(alone, query) != []


@pytest.mark.slow
def test_a_workers_vectors_are_the_runs_own(shop, broker, helped, tmp_path):
    folder = add_shop(tmp_path / "helped", content=True)
    configure(folder, broker)
    api.run("shop", select=["text_features", "image_features"], folder=folder)
    assert helped == [3, 3]
    query = (
        "SELECT vector FROM features WHERE modality IN ('text', 'image') ORDER BY modality, item_id"
    )
    for (ours,), (theirs,) in zip(*(rows_of(f, query) for f in (folder, shop)), strict=True):
        assert ours == pytest.approx(theirs, abs=0.02)


def test_a_worker_that_would_give_other_results_does_not_help(feed):
    context, encoder = RunContext(feed, "shop"), ["text", "sentence-transformers/all-MiniLM-L6-v2"]
    assert encoding.on_a_worker(context, {"encoder": encoder, "identity": "another"}) is None
    places = {"run": context.lake.artifacts("champion")[0].place}
    assert list_parts.on_a_worker(context, {"places": places, "setup": "another"}) is None
