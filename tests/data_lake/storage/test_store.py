import json
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.storage.current import Current, Entry
from winnowrec.data_lake.storage.store import Lake
from winnowrec.data_lake.storage.vector_cache import VectorCache


def write(folder):
    (folder / "result").write_text("whole")
    return {"rows": 1}


def test_a_key_is_built_once_even_by_two_at_a_time(tmp_path):
    def slowly(folder):
        time.sleep(0.2)
        return write(folder)

    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda _: Lake(tmp_path).cached("stage", "key", slowly), range(2)))
    assert sorted(computed for _, computed in results) == [False, True]
    assert results[0][0] == results[1][0]


def test_a_kill_while_building_leaves_nothing_that_counts(tmp_path):
    script = (
        "import os, sys, pathlib; from winnowrec.data_lake.storage.store import Lake\n"
        "def build(folder): (folder / 'half').touch(); os.kill(os.getpid(), 9)\n"
        "Lake(pathlib.Path(sys.argv[1])).cached('stage', 'key', build)"
    )
    assert subprocess.run([sys.executable, "-c", script, tmp_path]).returncode == -signal.SIGKILL
    assert Lake(tmp_path).find("stage", "key") is None
    assert list(Lake(tmp_path).cached("stage", "key", write)[0].files) == ["result"]


@pytest.mark.parametrize("name", ["result", "manifest.json"])
def test_a_damaged_result_is_rebuilt(tmp_path, name):
    artifact, _ = Lake(tmp_path).cached("stage", "key", write)
    (artifact.folder / name).write_text("wh0le")
    assert Lake(tmp_path).cached("stage", "key", write) == (artifact, True)


def test_a_results_digest_follows_its_content_and_not_its_key(tmp_path):
    def rewrite(folder):
        (folder / "result").write_text("other")
        return {"rows": 1}

    builds = {"first": write, "again": write, "other": rewrite}
    first, again, other = (Lake(tmp_path).cached("stage", *each)[0] for each in builds.items())
    assert first.digest == again.digest != other.digest


def test_the_format_is_stated_and_a_later_one_is_refused(tmp_path):
    Lake(tmp_path).cached("stage", "key", write)
    assert json.loads((tmp_path / "lake.json").read_text()) == {"format_version": 2}
    (tmp_path / "lake.json").write_text('{"format_version": 3}')
    with pytest.raises(InputError, match="Upgrade"):
        Lake(tmp_path)


def test_the_lakes_place(tmp_path, monkeypatch):
    assert Lake.of(tmp_path).root == tmp_path / "data_lake" / "data"
    monkeypatch.setenv("WINNOWREC_LAKE", str(tmp_path / "elsewhere"))
    assert Lake.of(tmp_path).root == tmp_path / "elsewhere"


def test_an_entry_is_current_only_while_its_inputs_and_settings_are(tmp_path):
    current = Current(Lake(tmp_path), "shop")

    def offer(name, digest, inputs=(), read=(), own=(), code=None):
        made_from = {source: {"file": content} for source, content in dict(inputs).items()}
        entry = Entry("stage", "key", {"file": digest}, made_from, dict(read), code)
        current.offer(name, entry, dict(own))
        return {name: entry.files["file"] for name, entry in current.entries().items()}

    offer("rows", "1")
    offer("graph", "2", {"rows": "1"}, read={"neighbours": None})
    whole = offer("model/0", "3", {"graph": "2"})
    assert whole == {"rows": "1", "graph": "2", "model/0": "3"}
    assert offer("model/0", "4", {"graph": "other"}) == whole
    assert offer("rows", "1", own={"epochs": 1}) == whole
    assert offer("rows", "1", own={"neighbours": 5}) == {"rows": "1"}
    assert offer("rows", "new") == {"rows": "new"}
    assert offer("rows", "1") == whole
    assert set(offer("model/1", "5", {"graph": "2"}, code="new")) == {"rows", "graph", "model/1"}


def test_only_new_contents_are_encoded_and_each_encoder_has_its_own(tmp_path):
    asked = []

    def encode(chunks):
        for chunk in chunks:
            asked.append(chunk.to_list())
            yield np.array([[float(content), 0.1] for content in chunk], np.float32)

    VectorCache(Lake(tmp_path), "one").vectors(["2", "1", "2"], encode)
    vectors, encoded = VectorCache(Lake(tmp_path), "one").vectors(["1", "3", "2", "1"], encode)
    VectorCache(Lake(tmp_path), "other").vectors(["1"], encode)
    assert asked == [["2", "1"], ["3"], ["1"]]
    assert encoded == 1
    assert np.array_equal(vectors, np.float32([[1, 0.1], [3, 0.1], [2, 0.1], [1, 0.1]]))


def test_a_killed_extraction_goes_on_from_its_last_chunk(tmp_path):
    contents, cache = [str(n) for n in range(5000)], VectorCache(Lake(tmp_path), "one")

    def encode(chunks, fails_at="none"):
        for chunk in chunks:
            if fails_at in chunk:
                raise KeyboardInterrupt
            yield np.array(chunk.to_list(), np.float32)[:, None]

    with pytest.raises(KeyboardInterrupt):
        cache.vectors(contents, lambda chunks: encode(chunks, fails_at="4999"))
    vectors, encoded = cache.vectors(contents, encode)
    assert (encoded, vectors.ravel().tolist()) == (5000 - 2 * 2048, list(range(5000)))
