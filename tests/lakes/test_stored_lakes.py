"""What a released version stored opens, whole, in this one."""

import json
import tarfile
from pathlib import Path

import pytest

from tests.lakes.contents import EXPECTED, contents
from tests.shops import rows_of
from winnowrec.pipelines import api


@pytest.fixture(params=["0.1.0", "0.2.0"])
def stored(request, tmp_path):
    with tarfile.open(Path(__file__).with_name(f"{request.param}.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def test_every_table_and_list_is_as_it_was_even_after_gc(stored):
    expected = json.loads((stored / EXPECTED).read_text())
    api.gc(folder=stored)
    found = contents(stored, expected["columns"])
    assert len(expected["tables"]["metrics"]) > 50
    for table, rows in expected["tables"].items():
        assert found["tables"][table] == rows
    for model, scores in expected["lists"].items():
        assert found["lists"][model] == pytest.approx(scores, abs=1e-3)


def test_it_takes_new_runs_and_keeps_the_old(stored):
    before = set(rows_of(stored, "SELECT run_id FROM runs"))
    api.run("shop", models=["bpr"], folder=stored)
    assert before < set(rows_of(stored, "SELECT run_id FROM runs"))
    assert "bpr" in api.report(folder=stored).read_text()
