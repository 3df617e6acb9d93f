"""The commands of the Dockerfile and the compose file, read from them and run without Docker."""

import json
import os
import re
import signal
import subprocess
import sys
import time
import tomllib
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx2
import pytest
import yaml

from tests.servers import ROOT, free_port

DOCKERFILE = (ROOT / "Dockerfile").read_text()
IMAGE = dict(re.findall(r"^([A-Z]+) (.+)", DOCKERFILE.rpartition("\nFROM ")[2], re.MULTILINE))
SERVICES = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]
TOKEN = "sixteen characters"
SCHEDULES = """{repositoriesOrError {... on RepositoryConnection {nodes {schedules {name}}}}}"""


def test_the_context_is_what_the_wheel_is_built_from():
    rules = [line for line in (ROOT / ".dockerignore").read_text().splitlines() if line[0] != "#"]
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    folders = project["tool"]["setuptools"]["package-dir"].values()
    needed = {"pyproject.toml", project["project"]["readme"], *folders}
    assert (rules[0], {rule[1:] for rule in rules if rule[0] == "!"}) == ("*", needed)
    assert rules.index("data_lake/data") > rules.index("!data_lake")


def test_nothing_runs_as_root_and_the_ui_is_on_loopback():
    assert int(IMAGE["USER"]) > 0
    assert {service["user"] for service in SERVICES.values()} == {"${WINNOWREC_USER:-1000:1000}"}
    assert [port.split(":")[0] for port in SERVICES["ui"]["ports"]] == ["127.0.0.1"]


@pytest.mark.slow
def test_the_three_start_on_one_folder_and_pass_their_health_checks(feed):
    [mounted] = {one.rpartition(":")[2] for each in SERVICES.values() for one in each["volumes"]}
    assert mounted == IMAGE["WORKDIR"]
    inside = {name: SERVICES[name]["ports"][0].rpartition(":")[2] for name in ("ui", "service")}
    ports = {port: str(free_port()) for port in inside.values()}
    ui, service = (f"http://127.0.0.1:{ports[port]}" for port in inside.values())
    here = {mounted: str(feed), "0.0.0.0": "127.0.0.1", "$$": "$", **ports}

    def local(text):
        return re.sub("|".join(map(re.escape, here)), lambda found: here[found[0]], text)

    variables = dict(map(local, pair.split("=")) for pair in IMAGE["ENV"].split())
    variables["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])

    def start(name, command=None):
        command = command or SERVICES[name].get("command") or json.loads(IMAGE["CMD"])
        own = dict.fromkeys(SERVICES[name].get("environment", {}), TOKEN)
        options = {"cwd": feed, "env": os.environ | variables | own, "start_new_session": True}
        return subprocess.Popen(list(map(local, command)), **options)

    def is_healthy(name):
        return start(name, SERVICES[name]["healthcheck"]["test"][1:]).wait() == 0

    def stop(process):
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    def eventually(check):
        deadline = time.monotonic() + 300
        while True:
            with suppress(httpx2.TransportError):
                if found := check():
                    return found
            assert [process.poll() for process in running] == [None] * 3
            assert time.monotonic() < deadline
            time.sleep(1)

    assert start("setup").wait() == 0
    assert not is_healthy("service")
    with ExitStack() as stack:
        http = stack.enter_context(httpx2.Client(trust_env=False, timeout=60))
        running = [start(name) for name in SERVICES if name != "setup"]
        for process in running:
            stack.callback(stop, process)
        answer = eventually(lambda: http.post(f"{ui}/graphql", json={"query": SCHEDULES}))
        assert "retrain_shop_on_schedule" in answer.text
        eventually(lambda: is_healthy("service"))
        eventually(lambda: is_healthy("daemon"))
        lists = f"{service}/datasets/shop/recommendations?user_id=u1"
        assert http.get(lists).status_code == 401
        answer = http.get(lists, headers={"Authorization": f"Bearer {TOKEN}"})
        assert len(answer.json()["items"]) == 10
