import pytest

from tests.feeds import day, drop, retrain
from winnowrec.assets.training import model_inputs
from winnowrec.data_lake.storage.store import Lake
from winnowrec.models.recommenders.blend.signals import chosen
from winnowrec.pipelines import api


def basket(folder):
    return api.recommend("shop", items=["i0", "i10"], folder=folder).items


@pytest.fixture
def counted(feed, monkeypatch):
    """The files of its stored counts, and a basket's list from before there were any."""
    expected = basket(feed)
    monkeypatch.setattr(model_inputs, "_MANY_ROWS", 0)
    assert basket(feed).equals(expected)
    files = sorted(Lake.of(feed).root.glob("stages/counts/*/*.npy"))
    assert files
    return files, expected


def test_a_model_is_loaded_without_counting_again(feed, counted, monkeypatch):
    for name in ("transitions", "co_likes", "co_orders", "latest_sales"):
        monkeypatch.setattr(chosen, name, None)
    assert basket(feed).equals(counted[1])


def test_damaged_counts_are_made_again(feed, counted):
    for path in counted[0]:
        path.write_bytes(path.read_bytes()[:-4] + b"oops")
    assert basket(feed).equals(counted[1])


def test_new_rows_are_counted(feed, counted, monkeypatch):
    drop(feed, "day-2.csv", day(2, 60))
    retrain(feed)
    found = basket(feed)
    monkeypatch.setattr(model_inputs, "_MANY_ROWS", 10**9)
    assert found.equals(basket(feed))
    assert not found.equals(counted[1])


def test_they_go_with_a_forgotten_person(feed, counted):
    api.forget("shop", "u0", folder=feed)
    assert not any(path.exists() for path in counted[0])
