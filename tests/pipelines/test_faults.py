"""Whatever goes wrong, a rerun gives the results of an undisturbed run, with no traceback."""

import multiprocessing
import os
import random
import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tests.feeds import day, drop, retrain, served
from tests.fuzzing import KILLS
from tests.shops import add_shop, rows_of
from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.live.messages import Event, ItemChange
from winnowrec.data_lake.live.store import LiveStore
from winnowrec.data_lake.storage.store import Lake
from winnowrec.pipelines import api

pytestmark = pytest.mark.slow

WINNOWREC = Path(sys.executable).with_name("winnowrec")


def results(folder):
    tables = ("metrics", "rankings", "recommendations", "item_neighbours", "features")
    return {table: rows_of(folder, f"FROM {table} ORDER BY ALL") for table in tables}


def lake_files(folder, pattern):
    found = [path for path in Lake.of(folder).root.glob(pattern) if path.is_file()]
    assert found
    return found


@pytest.fixture(scope="module")
def start():
    """Starts a run as a process that has the slow imports behind it."""
    context = multiprocessing.get_context("forkserver")
    slow = [
        "pipelines.orchestration.materializing",
        "models.features.text",
        "models.features.image",
    ]
    context.set_forkserver_preload([f"winnowrec.{module}" for module in slow])

    def started(folder, select=()):
        code = "from winnowrec.models.training import trainer; trainer.CHECKPOINT_SECONDS = 0\n"
        code += "import os; os.environ.pop('DAGSTER_HOME', None)\n"  # another test's, if it forked
        code += "from winnowrec.pipelines import api; api.run('shop', **options)"
        options = {"folder": folder, "select": select}
        process = context.Process(target=exec, args=(code, {"options": options}))
        process.start()
        return process

    return started


@pytest.fixture(scope="module")
def undisturbed(start, tmp_path_factory):
    """The files without a lake, the results of a run on them, and how long that takes."""
    files = add_shop(tmp_path_factory.mktemp("files"), content=True)
    shutil.rmtree(files / "data_lake")
    folder = shutil.copytree(files, tmp_path_factory.mktemp("undisturbed") / "shop")
    process, began = start(folder), time.monotonic()
    process.join()
    assert process.exitcode == 0
    return files, results(folder), time.monotonic() - began


def killed(start, files, seconds, number, tmp_path):
    """A copy of the files, in which a run was killed within this share of its time."""
    moment = seconds * (number + random.Random(number).random()) / KILLS
    while True:
        folder = shutil.copytree(files, tmp_path / f"at {moment}", symlinks=True)
        process = start(folder)
        process.join(moment)
        process.kill()
        process.join()
        if process.exitcode:
            assert process.exitcode == -9
            return folder
        moment *= 0.9  # it was faster this time


@pytest.mark.parametrize("number", range(KILLS))
def test_a_rerun_after_a_kill_gives_the_undisturbed_results(number, start, undisturbed, tmp_path):
    files, expected, seconds = undisturbed
    folder = killed(start, files, seconds, number, tmp_path)
    finished = {
        path: path.stat().st_mtime_ns for path in folder.glob("**/stages/*/*/manifest.json")
    }
    rows_of(folder, "SELECT count(*) FROM runs JOIN rankings USING (run_id)")
    api.run("shop", folder=folder)
    assert results(folder) == expected
    assert finished == {path: path.stat().st_mtime_ns for path in finished}


@pytest.fixture(scope="module")
def next_day(start, _served_feed, tmp_path_factory):
    """A champion with a new file and live data; the lists that follow, and how long they take."""
    files = shutil.copytree(_served_feed, tmp_path_factory.mktemp("day") / "shop", symlinks=True)
    drop(files, "day-2.csv", day(2, 60))
    live = LiveStore(Lake.of(files), "shop")
    live.add_events([Event(**row) for row in day(3, 30).to_dicts()])
    live.change_items([ItemChange(item_id="i0", available=False)])
    folder = shutil.copytree(files, files.with_name("undisturbed"), symlinks=True)
    process, began = start(folder, ["recommendations"]), time.monotonic()
    process.join()
    seconds = time.monotonic() - began
    query = "SELECT decision FROM promotions WHERE subject = 'the champion, continued'"
    assert rows_of(folder, query) == [("promoted",)]
    return files, served(folder), seconds


@pytest.mark.parametrize("number", range(KILLS))
def test_a_killed_retraining_serves_old_or_new_lists_and_loses_no_event(
    number, start, next_day, tmp_path
):
    files, expected, seconds = next_day
    folder = killed(partial(start, select=["recommendations"]), files, seconds, number, tmp_path)
    assert served(folder) in (served(files), expected)
    assert len(api.recommend("shop", user="u0", folder=folder).items) == 10
    retrain(folder)
    assert served(folder) == expected
    assert rows_of(folder, "SELECT count(*) FROM events") == [(1200 + 400 + 60 + 30,)]


def test_two_runs_at_once_both_end_with_the_undisturbed_results(start, undisturbed, tmp_path):
    files, expected, _ = undisturbed
    folder = shutil.copytree(files, tmp_path / "shop")
    processes = [start(folder), start(folder)]
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0, 0]
    assert results(folder) == expected
    assert rows_of(folder, "SELECT count(*) FROM promotions WHERE decision = 'promoted'") == [(1,)]


def test_a_moved_working_folder_computes_nothing_again(shop):
    before, listed = results(shop), api.recommend("shop", user="001", folder=shop).items
    moved = shop.rename(shop.with_name("elsewhere"))
    assert api.recommend("shop", user="001", folder=moved).items.equals(listed)
    assert (api.run("shop", folder=moved).computed, results(moved)) == ([], before)


def garbled(content):
    """Every 64th byte but for the two ends, which are all that some readers check."""
    changed = bytearray(content)
    changed[8:-8:64] = bytes(byte ^ 0xFF for byte in content[8:-8:64])
    return changed


def cut(content):
    return content[: len(content) // 2]


@pytest.mark.parametrize(
    ("patterns", "damage"),
    [
        (["stages/**/*.parquet", "encoded/*"], cut),
        (["stages/**/*.parquet", "stages/**/*.npy", "encoded/*"], garbled),
        (["stages/**/*.safetensors"], garbled),
        (["stages/*/*/manifest.json"], cut),
        (["current/*", "catalog/*/*"], cut),
        (["catalog/*/results.duckdb"], garbled),
    ],
    ids=["cut tables", "garbled tables", "weights", "manifests", "pointers", "catalog"],
)
def test_damaged_files_are_noticed_and_rebuilt(shop, patterns, damage):
    def listed():
        return api.recommend("shop", user="001", folder=shop).items.rows()

    expected = results(shop), listed()
    for path in (path for pattern in patterns for path in lake_files(shop, pattern)):
        path.write_bytes(damage(path.read_bytes()))
    if "stages" in patterns[0]:
        with pytest.raises(InputError, match="winnowrec run"):
            api.recommend("shop", items=["i03"], folder=shop)
        if "safetensors" in patterns[0]:
            assert listed() == expected[1]  # a served list needs no weights
        else:
            with pytest.raises(InputError, match="winnowrec run"):
                listed()
    api.run("shop", folder=shop)
    assert (results(shop), listed()) == expected


@pytest.mark.parametrize("name", ["lake.json", "serving/shop.json"])
def test_a_damaged_record_is_named_and_left_alone(shop, name):
    [path] = lake_files(shop, name)
    path.write_bytes(half := cut(path.read_bytes()))
    with pytest.raises(InputError, match=f"{path.name} is damaged"):
        api.run("shop", folder=shop)
    assert path.read_bytes() == half


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize(
    "write",
    [
        lambda path: pl.DataFrame({"a": range(10**5)}).write_parquet(path),
        lambda path: pl.DataFrame({"a": range(10**5)}).write_csv(path),
        lambda path: np.save(path, np.zeros(10**5)),
    ],
    ids=["parquet", "csv", "numpy"],
)
def test_each_writers_full_disk_is_named_and_leaves_nothing(tmp_path, write):
    def build(folder):
        (folder / "result.npy").symlink_to("/dev/full")
        write(folder / "result.npy")

    with pytest.raises(InputError, match="is full"):
        Lake(tmp_path).cached("stage", "key", build)
    assert [*tmp_path.glob("drafts/*"), *tmp_path.glob("stages/*/*")] == []


FILLING = """
import os, subprocess, sys
from pathlib import Path
from tests.pipelines.test_faults import results
from winnowrec.pipelines import api

folder, lake = Path(sys.argv[1]), Path(sys.argv[1]) / "data_lake"
lake.mkdir()
subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4k", "none", lake], check=True)
for refusals, size in enumerate(range(64, 1 << 16, 1024)):
    try:
        api.run("shop", folder=folder)
        break
    except api.InputError as error:
        assert "is full" in str(error), error
    subprocess.run(["mount", "-o", f"remount,size={size}k", lake], check=True)
print(refusals > 3, results(folder))
"""


def on_a_small_disk(program, *arguments):
    alone = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*alone, "true"], check=False).returncode:
        pytest.skip("cannot mount a small disk of its own")
    command = [*alone, sys.executable, "-c", program, *arguments]
    ran = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr[-2000:]
    return ran.stdout.strip()


def test_a_disk_that_keeps_filling_up_costs_only_reruns(undisturbed, tmp_path):
    files, expected, _ = undisturbed
    assert on_a_small_disk(FILLING, shutil.copytree(files, tmp_path / "shop")) == f"True {expected}"


RETRAINING_ON_A_FULL_DISK = """
import shutil, subprocess, sys
from pathlib import Path
import polars as pl
from tests.feeds import retrain, served
from winnowrec.pipelines import api

files, folder = map(Path, sys.argv[1:])
subprocess.run(["mount", "-t", "tmpfs", "none", folder], check=True)
shutil.copytree(files, folder, symlinks=True, dirs_exist_ok=True)
served(folder)  # publishes the moved catalog
used = shutil.disk_usage(folder).used >> 10
for refusals, size in enumerate(range(used + 4, 1 << 16, 256)):
    subprocess.run(["mount", "-o", f"remount,size={size}k", folder], check=True)
    try:
        retrain(folder)
        break
    except api.InputError as error:
        assert "is full" in str(error), error
    assert len(pl.read_csv(folder / "data_lake/data/serving/shop/recommendations.csv")) > 4000
print(refusals > 2, served(folder))
"""


def test_a_retraining_on_a_full_disk_keeps_whole_lists_and_loses_no_event(next_day, tmp_path):
    files, expected, _ = next_day
    assert on_a_small_disk(RETRAINING_ON_A_FULL_DISK, files, tmp_path) == f"True {expected}"


def test_an_encoder_that_cannot_be_fetched_is_named_and_the_rest_is_kept(tmp_path, server):
    folder = add_shop(tmp_path / "shop", content=True)
    server.shutdown()
    server.server_close()
    cut_off = os.environ | {"HF_HOME": str(tmp_path / "hub"), "HF_ENDPOINT": server.address}
    cut_off.pop("HF_HUB_CACHE", None)
    ran = subprocess.run(
        [WINNOWREC, "run", "shop"], cwd=folder, env=cut_off, capture_output=True, text=True
    )
    assert (ran.returncode, "Traceback" in ran.stderr) == (1, False)
    assert "Check the name and the network, or name a local folder" in ran.stderr
    assert rows_of(folder, "SELECT count(*) FROM interactions") == [(600,)]
