"""What a released version stored opens, whole, in this one."""

import json
import tarfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from tests.lakes.contents import EXPECTED, contents
from tests.shops import rows_of
from winnowrec.assets.cache.context import RunContext
from winnowrec.assets.outcomes.tracking import track
from winnowrec.data_lake.storage import migration
from winnowrec.data_lake.storage.files import file_digest, write_atomically
from winnowrec.pipelines import api

FORMAT_1 = ["0.1.0", "0.2.0"]
of_format_1 = pytest.mark.parametrize("stored", FORMAT_1, indirect=True)


@pytest.fixture(params=[*FORMAT_1, "0.3.0"])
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


@of_format_1
def test_its_runs_are_compared_and_the_report_says_what_they_lack(stored):
    has_scores = bool(rows_of(stored, "FROM user_metrics"))  # 0.1.0 kept none
    assert rows_of(stored, "SELECT verdict <> 'not tested' FROM best_model") == [(has_scores,)]
    assert rows_of(stored, "FROM model_groups") == []
    assert "An earlier release evaluated" in api.report(folder=stored).read_text()


def test_it_takes_new_runs_and_keeps_the_old(stored):
    before = set(rows_of(stored, "SELECT run_id FROM runs"))
    api.run("shop", models=["bpr"], folder=stored)
    assert before < set(rows_of(stored, "SELECT run_id FROM runs"))
    assert "bpr" in api.report(folder=stored).read_text()


@of_format_1
def test_a_migration_that_is_cut_off_is_finished_by_the_next_command(stored, monkeypatch):
    expected = json.loads((stored / EXPECTED).read_text())
    for allowed in (1, 5, 10_000):
        with monkeypatch.context() as patch, suppress(StopIteration):
            writes = iter([write_atomically] * allowed)
            patch.setattr(migration, "write_atomically", lambda *given, w=writes: next(w)(*given))
            migration.from_format_1(stored / "data_lake" / "data")
    assert contents(stored, expected["columns"])["tables"] == expected["tables"]
    columns = "user_id, item_id, rating, split, is_positive"
    events, pairs = (
        rows_of(stored, f"SELECT {columns} FROM {t} ORDER BY ALL")
        for t in ("events", "interactions")
    )
    assert events == pairs != []


def test_a_blend_of_format_1_opens_as_its_first_stage(tmp_path):
    with tarfile.open(Path(__file__).with_name("0.1.0.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    scores = json.loads((tmp_path / EXPECTED).read_text())["lists"]
    for path in tmp_path.glob("data_lake/data/stages/*/*/manifest.json"):
        manifest, weights = json.loads(path.read_text()), path.with_name("weights.safetensors")
        if manifest["facts"].get("model") == "winnow" and weights.exists():
            save_file(load_file(weights) | {"signal_weights": np.ones(6, np.float32)}, weights)
            manifest["facts"]["model"] = "blend"
            manifest["files"][weights.name] = file_digest(weights)
            path.write_text(json.dumps(manifest))
    listed = api.recommend("shop", user="001", model="blend", folder=tmp_path).items
    assert listed["score"].to_list() == pytest.approx(scores["winnow"], abs=1e-3)
    together = api.recommend("shop", items=listed["item_id"][0], kind="together", folder=tmp_path)
    assert (together.model, len(together.items)) == ("blend", 10)


@of_format_1
def test_the_kinds_that_it_did_not_store_come_from_its_champion(stored):
    assert len(api.recommend("shop", user="001", kind="again", folder=stored).items) > 0
    assert len(api.recommend("shop", items="i05", kind="similar", folder=stored).items) == 10
    assert len(api.recommend("shop", all=True, kind="new", k=1, folder=stored).items) >= 59
    assert rows_of(stored, "FROM recommendations_new") == []


@pytest.mark.parametrize("stored", ["0.2.0"], indirect=True)
def test_its_champion_is_the_first_publication_and_is_archived_by_the_next_run(stored):
    [(run_id,)] = rows_of(stored, "SELECT DISTINCT run_id FROM recommendations")
    assert rows_of(stored, "SELECT publication, run_id FROM publications") == [(1, run_id)]
    assert "No lists have been kept yet" in api.report(folder=stored).read_text()
    served = rows_of(stored, "SELECT user_id, rank, item_id FROM recommendations ORDER BY ALL")
    track(RunContext(stored, "shop"))
    past = "SELECT user_id, rank, item_id FROM past_recommendations WHERE kind = 'for_you'"
    assert rows_of(stored, f"{past} ORDER BY ALL") == served
