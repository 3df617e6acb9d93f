from winnowrec.data_lake import memory


def test_garbage_is_collected_after_growth_and_not_for_size_alone(monkeypatch):
    collected_at = []
    monkeypatch.setattr(memory, "_settled_bytes", memory._OF_IMPORTS)
    monkeypatch.setattr(memory, "resident_bytes", lambda: gigabytes * 2**30)
    monkeypatch.setattr(memory.gc, "collect", lambda: collected_at.append(gigabytes))
    for gigabytes in (0.2, 1.2, 8, 8, 8.3, 8.6, 2, 2.3, 3):  # noqa: B007 (the mocks read it)
        memory.release_unused()
    assert collected_at == [8, 8.6, 3]
    memory.release_unused(earlier_bytes=2 << 30)
    assert collected_at == [8, 8.6, 3, 3]
