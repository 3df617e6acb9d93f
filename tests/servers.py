"""A real PostgreSQL server and a real S3 server, on loopback."""

import os
import shutil
import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

ROOT = Path(__file__).parents[1]
SECRET = "Tr0ub4dor"
PASSWORD = f"{SECRET}/p@ss:%w#rd"
"""Of both servers. Escaped or not, it starts with `SECRET`."""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def postgresql():
    """Gives the port. Its user is `shop`."""
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
    if not found[0]:
        pytest.skip("needs a PostgreSQL server")
    port, user = free_port(), "nobody" if os.geteuid() == 0 else None  # it refuses to be root
    with TemporaryDirectory() as folder:

        def run(program, *arguments):
            command = [Path(found[0]).with_name(program), "--pgdata", "data", *arguments]
            subprocess.run(command, check=True, cwd=folder, user=user, stdout=subprocess.DEVNULL)

        Path(folder, "password").write_text(PASSWORD)
        for path in (folder, Path(folder, "password")) if user else ():
            shutil.chown(path, user)
        run("initdb", "-U", "shop", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "-N")
        options = f"-p {port} -h 127.0.0.1 -k '' -F"
        run("pg_ctl", "start", "--wait", "--log", "log", "-o", options)
        try:
            yield port
        finally:
            run("pg_ctl", "stop", "--mode", "immediate")


@contextmanager
def minio(folder):
    """Gives the endpoint. Its access key is `shop`."""
    if not (program := shutil.which("minio", path=ROOT / ".minio/bin") or shutil.which("minio")):
        pytest.skip("needs minio")
    address = f"127.0.0.1:{free_port()}"
    environment = {
        "HOME": str(folder),
        "MINIO_ROOT_USER": "shop",
        "MINIO_ROOT_PASSWORD": PASSWORD,
        "MINIO_BROWSER": "off",
        "MINIO_UPDATE": "off",
    }
    command = [program, "server", "--quiet", "--address", address, folder / "data"]
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as process:
        try:
            _wait_for(f"http://{address}/minio/health/cluster")
            yield f"http://{address}"
        finally:
            process.kill()


def _wait_for(url):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for _ in range(600):
        with suppress(OSError), direct.open(url):
            return
        time.sleep(0.1)
    raise TimeoutError(url)
