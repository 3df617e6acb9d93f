"""The manual's walk-throughs, run as written."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import dagster as dg
import polars as pl
import pytest

from tests.data_lake.sources.dump_files import write
from tests.shops import rows_of

pytestmark = pytest.mark.slow

DOCS = Path(__file__).parents[2] / "docs"
# A block is a file if the sentence before it says so.
BLOCK = re.compile(r"(?:(Save|Add) this (?:as|to) `(\S+)`:\n\n)?```(\w+)\n(.+?)```", re.DOTALL)


def script_of(page):
    steps = []
    for verb, file, language, code in BLOCK.findall((DOCS / page).read_text()):
        assert file or language == "sh", f"Nothing says what to do with:\n{code}"
        redirection = ">" if verb == "Save" else ">>"
        steps.append(f"cat {redirection} {file} <<'EOF'\n{code}EOF\n" if file else code)
    return "".join(steps)


def follow(script, folder, until=lambda: True, **variables):
    """Its standard output. Whatever it leaves running is stopped, once `until` holds."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    variables |= {"PATH": path, "no_proxy": "*", "HF_HUB_OFFLINE": "1"}
    options = {"cwd": folder, "env": os.environ | variables, "start_new_session": True}
    with (folder / "said").open("w") as said:
        shell = subprocess.Popen(["bash", "-euc", script], stdout=said, **options)
    try:
        assert shell.wait(timeout=600) == 0
        deadline = time.monotonic() + 120
        while not until():
            assert time.monotonic() < deadline
            time.sleep(0.2)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    return (folder / "said").read_text()


def test_reproducing_a_paper(tmp_path, server):
    reviews = [
        {"reviewerID": f"A{user}", "asin": f"B{(user + step) % 30:09}", "overall": 5}
        for user in range(60)
        for step in range(10)
    ]
    meta = [{"asin": f"B{item:09}"} for item in range(30)]  # titles would need an encoder
    for name, lines in {"reviews_Baby_5.json.gz": reviews, "meta_Baby.json.gz": meta}.items():
        server.pages[f"/{name}"] = write(tmp_path / name, lines).read_bytes()
    folder = tmp_path / "paper"
    folder.mkdir()
    (folder / "datasets.toml").write_text(
        "[datasets.baby]\ndownload = 'amazon2014:Baby'\nsettings = {epochs = 1, batch_size = 256}"
    )

    said = follow(script_of("reproducing-a-paper.md"), tmp_path, WINNOWREC_BASE_URL=server.address)

    shown = re.findall(r"^(\w+) +[01]\.\d{4} ", said.partition("recall_at_20")[2], re.MULTILINE)
    [table] = (folder / "reports" / "baby").glob("leaderboard_one-off_*.csv")
    assert (len(shown), "jbm_diff" in shown) == (21, True)
    assert set(pl.read_csv(table)["model"]) == set(shown)
    assert table.with_suffix(".tex").exists()
    assert rows_of(folder, "SELECT split_method, core FROM datasets") == [("random", 5)]


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_serving_a_shop(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    script = script_of("serving-a-shop.md").replace("8000", port)
    folder = tmp_path / "shop"

    def is_scheduled():
        if "Checking for new runs" not in (tmp_path / "said").read_text():
            return False  # the daemon may still be making its database
        with dg.DagsterInstance.from_config(str(folder / ".dagster")) as instance:
            kept = [state.instigator_data for state in instance.all_instigator_state()]
        return "30 2 * * *" in (getattr(data, "cron_schedule", None) for data in kept)

    said = follow(script, tmp_path, until=is_scheduled)

    answer, _ = json.JSONDecoder().raw_decode(said, said.index('{"items"'))
    assert [item["item_id"][-1] for item in answer["items"]] == ["7"] * 3
    assert "The run reported a fault." in said
    assert rows_of(folder, "SELECT file FROM drops WHERE fault NOTNULL") == [("orders-5.csv",)]
    served = "SELECT decision, run_id FROM promotions WHERE run_id NOTNULL ORDER BY decided_at"
    assert [(what, run == answer["run_id"]) for what, run in rows_of(folder, served)] == [
        ("promoted", True), ("promoted", False), ("rolled back", True)
    ]  # fmt: skip
    lists = pl.read_csv(folder / "data_lake/data/serving/shop/recommendations.csv")
    assert (len(lists), set(lists["run_id"])) == (500 * 20, {answer["run_id"]})


def test_adding_a_model(tmp_path):
    site, folder = tmp_path / "site", tmp_path / "lab"
    folder.mkdir()
    (folder / "datasets.toml").write_text(
        "[datasets.demo]\ngenerated_users = 600\nsettings = {epochs = 40, allow_repeats = true}"
    )
    variables = {
        "PYTHONPATH": os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")])),
        "PIP_TARGET": str(site),
        "PIP_NO_INDEX": "1",
        "PIP_NO_BUILD_ISOLATION": "0",  # pip reads this one backwards
    }

    follow(script_of("adding-a-model.md"), tmp_path, **variables)

    query = "SELECT model, value FROM metrics WHERE split = 'test' AND metric = 'ndcg' AND k = 20"
    ndcg = dict(rows_of(folder, query))
    assert ndcg["mean_vector"] > ndcg["popularity"]

    module = site / "my_lab.py"
    module.write_text(module.read_text().replace("0.1 *", "0.25 *"))
    follow("winnowrec run demo --model mean_vector", folder, **variables)
    runs = "SELECT purpose FROM runs WHERE model = 'mean_vector' ORDER BY finished_at"
    assert rows_of(folder, runs) == [("superseded",), ("clean",)]
