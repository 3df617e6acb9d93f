"""How many workers an experiment gets."""

import os
from types import SimpleNamespace

import pytest

from winnowrec.pipelines.orchestration import execution

GB = 1 << 30


@pytest.fixture
def large_machine(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(execution.psutil, "virtual_memory", lambda: SimpleNamespace(total=90 * GB))
    monkeypatch.setattr(execution, "_CGROUPS", tmp_path)
    monkeypatch.setattr(execution, "_OWN_CGROUPS", tmp_path / "own")


def test_workers_keep_to_the_cores_that_the_process_may_use(large_machine, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: {3}, raising=False)
    assert execution._default_workers() == 1


@pytest.mark.parametrize(
    ("own", "limits", "workers"),
    [
        ("0::/", {"memory.max": 7 * GB}, 2),
        ("0::/", {"memory.max": "max"}, 30),
        ("0::/", {"memory.max": GB}, 1),
        ("0::/job/step", {"job/memory.max": 9 * GB, "job/step/memory.max": "max"}, 3),
        ("5:cpu:/\n4:memory:/docker/1", {"memory/memory.limit_in_bytes": 12 * GB}, 4),
    ],
)
def test_workers_keep_to_a_cgroups_memory(
    own, limits, workers, large_machine, tmp_path, monkeypatch
):
    monkeypatch.setattr(execution.joblib, "cpu_count", lambda: 64)
    for name, content in {"own": own, **limits}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    assert execution._default_workers() == workers
