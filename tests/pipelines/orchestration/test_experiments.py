"""Experiments through Dagster's own processes, and through Celery."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import dagster as dg
import psutil
import pytest
from dagster._utils.interrupts import capture_interrupts

from tests.feeds import configure, retrain
from tests.shops import add_shop, rows_of, set_own_settings
from tests.sweeps import swept
from winnowrec.assets.cache import shared_work
from winnowrec.assets.serving import list_parts
from winnowrec.pipelines import api
from winnowrec.pipelines.orchestration.assembly import build_defs

pytestmark = pytest.mark.slow

BIN = Path(sys.executable).parent
ROOT = Path(__file__).parents[3]
FIGURES = "SELECT model, noise, ratio, metric, k, value, run_id FROM robustness ORDER BY ALL"
BLOCK = '\n[experiments]\nmodels = ["lightgcn"]\nratios = [0.1, 0.2]\n'


def test_the_literal_command_works_on_an_empty_lake_after_the_line_that_init_prints(tmp_path):
    said = subprocess.check_output([BIN / "winnowrec", "init", tmp_path], text=True)
    [export] = (line for line in said.splitlines() if "export" in line)
    configure(add_shop(tmp_path), BLOCK)
    command = f"{export}; {BIN}/dagster asset materialize --select robustness"
    ran = subprocess.run(command, shell=True, cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert "robustness on shop: 5 trials" in ran.stderr
    assert rows_of(tmp_path, "SELECT count(DISTINCT run_id) FROM robustness") == [(5,)]


def test_run_passes_its_options_on_and_says_what_is_incomplete(tmp_path):
    add_shop(tmp_path)
    settings = {"grid": {"learning_rate": [1e30]}, "layers": 1}
    options = {"models": ["lightgcn"], "seeds": [7], "settings": settings}
    result = api.run("shop", select=["sensitivity", "report"], folder=tmp_path, **options)
    found = result.experiments["sensitivity"]
    assert (found.trials, found.trained, found.failed) == (2, 2, 1)
    assert rows_of(tmp_path, "SELECT seed, config ->> 'layers' FROM runs") == [(7, "1")]
    assert found.tables["sensitivity"].select("setting", "seed_list").rows() == [("0.01", "7")]
    assert rows_of(tmp_path, "SELECT overrides FROM one_off_failed_trials") == [('{"layers": 1}',)]
    assert "Incomplete" in (tmp_path / "reports" / "report.html").read_text()


def test_a_mistake_inside_a_sweep_reaches_the_caller_as_a_message(tmp_path):
    with pytest.raises(api.InputError, match=r"^None of these models reads text"):
        api.run(
            "shop", select=["robustness"], settings={"noises": "text"}, folder=add_shop(tmp_path)
        )


def robustness_job(folder):
    return build_defs(Path(folder)).resolve_job_def("robustness_sweep")


def test_a_cancelled_sweep_is_finished_by_reexecution_from_failure(tmp_path):
    configure(add_shop(tmp_path), f"{BLOCK}workers = 1\n")
    job = dg.build_reconstructable_job(__name__, "robustness_job", (str(tmp_path),), {}, str(ROOT))

    def started(run_id):
        entries = instance.all_logs(run_id, dg.DagsterEventType.STEP_START)
        return [entry.step_key for entry in entries if "trials[" in entry.step_key]

    def cancel_in_the_second_trial():
        """As the UI does: the run is marked, and its process interrupted."""
        while not ended.wait(0.02):
            for run in instance.get_runs():
                if len(started(run.run_id)) > 1:
                    instance.report_run_canceling(run)
                    signal.raise_signal(signal.SIGINT)
                    return

    def from_failure():
        options = dg.ReexecutionOptions.from_failure(cancelled.run_id, instance)
        result = dg.execute_job(job, instance, reexecution_options=options, raise_on_error=True)
        [made] = result.asset_materializations_for_node("robustness")
        assert [check.passed for check in result.get_asset_check_evaluations()] == [True]
        return {name: made.metadata[name].value for name in ("datasets", "trials", "trained")}

    with dg.instance_for_test() as instance:
        ended = threading.Event()
        threading.Thread(target=cancel_in_the_second_trial).start()
        try:
            with capture_interrupts():
                cancelled = dg.execute_job(job, instance)
        finally:
            ended.set()
        assert instance.get_run_by_id(cancelled.run_id).status is dg.DagsterRunStatus.CANCELED
        assert len(started(cancelled.run_id)) < 5
        api.add("newer", interactions=tmp_path / "rows.csv", folder=tmp_path)  # now the default
        assert from_failure()["trials"] == 5
        assert rows_of(tmp_path, "SELECT count(DISTINCT run_id) FROM robustness") == [(5,)]
        assert from_failure() == {"datasets": ["shop"], "trials": 5, "trained": 0}


@pytest.mark.skipif(not shutil.which("redis-server"), reason="needs redis-server")
def test_celery_gives_the_local_results_and_survives_a_killed_worker(tmp_path):
    slow = {"epochs": 60, "patience": 60}
    local, folder = (add_shop(tmp_path / name, settings=slow) for name in ("local", "celery"))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    configure(folder, f'{BLOCK}broker = "redis://127.0.0.1:{port}"\n')
    run = [BIN / "winnowrec", "run", "shop", "--select", "robustness"]

    def kill(process):
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)

    with ExitStack() as stack:

        def start(*command, **options):
            process = subprocess.Popen(command, cwd=folder, start_new_session=True, **options)
            stack.enter_context(process)
            stack.callback(kill, process)
            return process

        start("redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", "")
        workers = [start(BIN / "winnowrec", "worker") for _ in range(2)]
        first = start(*run, stderr=subprocess.PIPE, text=True)
        os.killpg(_training(workers, folder, first).pid, signal.SIGKILL)
        said = first.communicate(timeout=300)[1]
        assert (first.returncode, "is gone" in said, "Traceback" in said) == (1, True, False), said
        second = subprocess.run(run, cwd=folder, capture_output=True, text=True, timeout=300)
        assert _lists_with_a_workers_help(folder)
    assert "5 trials, 1 run now; complete" in second.stdout, second.stderr
    swept(local, "robustness", models=["lightgcn"], ratios=[0.1, 0.2])
    assert rows_of(folder, FIGURES) == rows_of(local, FIGURES)


def _lists_with_a_workers_help(folder):
    """This process lists nobody until a worker has listed everyone."""
    call, done = shared_work._call_workers, []

    def call_and_wait(context, broker, parts, count):
        call(context, broker, parts, count)
        deadline = time.monotonic() + 120
        while len(list(parts.glob("*.result"))) < 3 and time.monotonic() < deadline:
            time.sleep(0.05)
        done.append(len(list(parts.glob("*.result"))))

    set_own_settings(folder, {"candidates": "popularity", "epochs": 60, "patience": 60})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shared_work, "_call_workers", call_and_wait)
        patch.setattr(list_parts, "_PART_USERS", 20)
        retrain(folder)
    return done == [3]


def _training(workers, folder, sweep):
    """The first worker to be seen in the middle of a trial, which holds a lock on its draft."""
    lake = folder / "data_lake" / "data"
    while sweep.poll() is None:
        drafts = {
            f"{d.name}.lock" for d in lake.glob("drafts/*") if any(lake.glob("sweeps/*/plan.json"))
        }
        for worker in workers if drafts else []:
            with suppress(psutil.NoSuchProcess):
                children = psutil.Process(worker.pid).children()
                if drafts & {Path(f.path).name for child in children for f in child.open_files()}:
                    return worker
        time.sleep(0.02)
    pytest.fail(sweep.stderr.read())
