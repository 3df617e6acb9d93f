import pytest

from winnowrec.data_lake import memory


@pytest.mark.parametrize(
    ("seconds", "gigabytes", "is_collected"), [(60, 4, True), (0.5, 4, False), (60, 1, False)]
)
def test_garbage_is_collected_after_long_work_in_a_large_process(
    monkeypatch, seconds, gigabytes, is_collected
):
    collections, now = [], 100.0
    monkeypatch.setattr(memory.time, "monotonic", lambda: now)
    monkeypatch.setattr(memory, "_resident_bytes", lambda: gigabytes << 30)
    monkeypatch.setattr(memory.gc, "collect", lambda: collections.append(now))
    with memory.releasing():
        now += seconds
    assert collections == [now] * is_collected
