import os
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.shops import add_shop
from winnowrec.assets.training.progress import epoch_progress

ESCAPE = re.compile(r"\x1b\[[\d;?]*\w")
ERASE_THE_LINE_ABOVE = "\r\n\x1b[?25h\r\x1b[1A"


def on_a_terminal(command, folder, **variables):
    """All that the command writes to 80 columns."""
    ours, theirs = pytest.importorskip("pty").openpty()
    variables = os.environ | {"TERM": "xterm", "COLUMNS": "80", "PYTHONUTF8": "1"} | variables
    process = subprocess.Popen(command, cwd=folder, env=variables, stdout=theirs, stderr=theirs)
    os.close(theirs)
    written = b""
    with suppress(OSError):  # how Linux ends a terminal's output
        while block := os.read(ours, 4096):
            written += block
    os.close(ours)
    assert process.wait() == 0, written
    return written.decode()


@pytest.mark.slow
def test_a_terminal_gets_one_whole_bar_and_keeps_one_line_even_while_dagster_records(tmp_path):
    folder = add_shop(tmp_path / "shop")
    shutil.copy(Path(__file__).parents[3] / "dagster.yaml", tmp_path)
    command = [Path(sys.executable).with_name("winnowrec"), "run", "shop"]
    command += ["--model", "lightgcn", "--model", "popularity", "--set", "epochs=4"]

    written = on_a_terminal(command, folder, DAGSTER_HOME=str(tmp_path))

    assert written.count(ERASE_THE_LINE_ABOVE) == 1
    assert re.search(r"\r━{12} 0:00:\d\d epoch 4, loss ", ESCAPE.sub("", written))
    lines = ESCAPE.sub("", written.replace(ERASE_THE_LINE_ABOVE, "")).split("\r\n")
    [left] = (line.rpartition("\r")[2] for line in lines if "epoch " in line and "loss" in line)
    assert re.search(r"lightgcn, seed 0: epoch 4, loss .* validation recall@20 ", left)


def test_a_log_file_gets_a_line_for_each_epoch(caplog):
    caplog.set_level("INFO", "winnowrec")
    lines = []
    with epoch_progress("bpr", 9, lines.append) as show:
        show(1, "epoch 1")
        show(2, "epoch 2")
    assert lines == ["bpr: epoch 1", "bpr: epoch 2"]
