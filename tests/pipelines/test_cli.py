import csv
import io
import json
import logging
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import polars as pl
import pytest
from typer.testing import CliRunner

from winnowrec.data_lake.sql import catalog
from winnowrec.data_lake.storage.files import file_digest
from winnowrec.data_lake.storage.store import Lake
from winnowrec.pipelines import api, cli


@pytest.fixture
def winnowrec(shop, monkeypatch, capsys):
    """Runs a command in the shop's folder; gives its exit status or message, and its output."""
    monkeypatch.chdir(shop)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["winnowrec", *arguments])
        monkeypatch.setattr(logging.getLogger("winnowrec"), "handlers", [])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code, capsys.readouterr().out

    return run


def test_add_run_and_recommend(winnowrec):
    status, said = winnowrec(
        "add", "two", "--interactions", "rows.csv", "--split", "random", "--core", "2"
    )
    assert (status, "60 users, 40 items, 600 interactions" in said) == (0, True)
    options = ["--model", "lightgcn", "--seed", "1", "--seed", "2", "--set", "epochs=1"]
    assert winnowrec("run", "two", *options)[1].count("lightgcn") == 2
    listed = json.loads(
        winnowrec("recommend", "two", "--user", "007", "-k", "3", "--format", "json")[1]
    )
    assert [row["rank"] for row in listed] == [1, 2, 3]


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("add new nowhere", "no file or folder at"),
        ("add ../up --interactions rows.csv", "cannot name a dataset"),
        ("add new --interactions rows.csv --core 99", "smaller core"),
        ("add new --interactions rows.csv --split soon", "'user-time'"),
        ("add new --interactions rows.csv --map item_id", "NAME=VALUE"),
        ("add new", "either a PATH"),
        ("run shopp", "Did you mean 'shop'"),
        ("run shop --model gpt", "Choose from: als"),
        ("run shop --set epoch=1", "Did you mean 'epochs'"),
        ("run shop --set core=99", "smaller core"),
        ("run shop --seed -1", "seeds from 0"),
        ("run shop --preset paper", "jbm_diff_paper"),
        ("run shop --select item_graph", "Did you mean 'item_graphs'"),
        ("recommend shop --user 7", "Unknown user '7'"),
        ("recommend shop --items i01,zz", "Unknown item 'zz'"),
        ("recommend shop --items i01 --model lightgcn", "such as blend"),
        ("recommend shop --user 007 --model ease", "winnowrec run shop --model ease"),
        ("recommend shop", "any of --user"),
        ("sql SELEC", "syntax error"),
    ],
)
def test_a_mistake_gets_a_short_message_and_changes_nothing(winnowrec, shop, command, words):
    def contents():
        files = (p for p in shop.rglob("*") if p.is_file() and p.suffix != ".lock")
        return {p: file_digest(p) for p in files if not {"drop", "raw_data"} & {*p.parts}}  # caches

    catalog.publish(Lake.of(shop))
    before = contents()
    message, output = winnowrec(*command.split())
    assert words in message
    assert (len(message.splitlines()) <= 6, output) == (True, "")
    assert contents() == before


def test_add_lists_the_columns_that_it_does_not_read(winnowrec, shop):
    rows = pl.read_csv(shop / "rows.csv", infer_schema=False, glob=False)
    rows.with_columns(When=1, Amount=2).write_csv(shop / "more.csv")
    said = winnowrec("add", "two", "--interactions", "more.csv", "--items", "items.csv")[1]
    [line] = (line for line in said.splitlines() if line.startswith("Not read"))
    assert line.endswith("interactions, unless you --map them: When, Amount.")


def test_the_wrong_folder_is_named(winnowrec, shop, monkeypatch):
    monkeypatch.chdir(shop / "pictures")
    assert f"no datasets.toml in {shop / 'pictures'}" in winnowrec("run", "shop")[0]


def test_a_file_that_has_gone_is_named(winnowrec, shop):
    (shop / "rows.csv").unlink()
    assert "rows.csv" in winnowrec("run", "shop")[0]


def test_text_stays_text_in_every_format(winnowrec):
    query = (
        "SELECT '=1+1' a, '-x7_Q' b, '-2+3' c, -2 d, chr(27) || '[2J' e, 'nan'::DOUBLE f, sum(1) g"
    )
    rows = list(csv.reader(io.StringIO(winnowrec("sql", query, "--format", "csv")[1])))
    assert rows[1][:4] == ["'=1+1", "-x7_Q", "'-2+3", "-2"]
    assert "\x1b" not in winnowrec("sql", query)[1]
    [row] = json.loads(winnowrec("sql", query, "--format", "json")[1])
    assert list(row.values()) == ["=1+1", "-x7_Q", "-2+3", -2, "\x1b[2J", None, 1]


@pytest.mark.parametrize(
    ("module", "absent"),
    [
        ("pipelines.cli", {"torch", "dagster", "polars", "duckdb", "pydantic"}),
        ("pipelines.api", {"torch", "dagster"}),
        ("pipelines.definitions", {"torch", "sentence_transformers"}),
    ],
)
def test_starting_up_imports_nothing_slow(tmp_path, module, absent):
    script = f"import sys, winnowrec.{module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert not absent & set(loaded.split())


def test_help_lists_a_command_for_each_function_of_the_api():
    listed = CliRunner().invoke(cli.app, ["--help"]).output.partition("Commands:")[2]
    commands = {line.split()[0] for line in listed.strip().splitlines()}
    in_python_alone = {"fit", "load", "split", "paper_table"}
    assert commands == {"worker", *filter(str.islower, api.__all__)} - in_python_alone


@pytest.mark.slow
def test_an_interrupted_run_ends_without_a_traceback(shop):
    command = [Path(sys.executable).with_name("winnowrec"), "run", "shop", "--model", "lightgcn"]
    command += ["--set", "epochs=9999", "--set", "patience=9999"]
    # A test run in the background inherits an ignored SIGINT.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        command, cwd=shop, stderr=subprocess.PIPE, text=True, preexec_fn=heed
    ) as run:
        next(line for line in run.stderr if "epoch 2," in line)
        run.send_signal(signal.SIGINT)
        rest = run.stderr.read()
    assert run.returncode != 0
    assert "Stopped" in rest
    assert "Traceback" not in rest


@pytest.mark.slow
def test_a_process_that_has_imported_an_encoder_ends_without_a_word():
    code = "from winnowrec.pipelines.start_up import tune_process as t; t(); import torch._dynamo"
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (0, "")
