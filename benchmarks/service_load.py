"""How long lists take over HTTP at a steady rate, and whether any fails while champions swap.

    python benchmarks/service_load.py WORKING_FOLDER DATASET [WORKERS [RATE [SECONDS]]]

It works on a copy of the folder, whose dataset needs a champion and prices. Requests go out on time
whatever the service does, and each is timed from when it was due.
"""

import asyncio
import json
import random
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlencode

import numpy as np

from winnowrec.pipelines import api

CONNECTIONS, HOST = 32, "Host: 127.0.0.1\r\n"
RULES = {"where": {"price": {"max": 5}}, "one_variant": True}
Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


def requests(folder: Path, name: str) -> dict[str, Callable[[], bytes]]:
    """By the case. Users and baskets are drawn anew for each request."""
    sold = api.sql(f"FROM interactions WHERE dataset = '{name}'", folder=folder)
    users, items = sold["user_id"].unique().sort().to_list(), sold["item_id"].to_list()
    idle, active = users[200:], users[:200]

    def get(path: str, **query: str) -> bytes:
        return f"GET /datasets/{name}/{path}?{urlencode(query)} HTTP/1.1\r\n{HOST}\r\n".encode()

    def post(path: str, **body: Any) -> bytes:
        text = json.dumps(body)
        headers = f"{HOST}Content-Type: application/json\r\nContent-Length: {len(text)}\r\n"
        return f"POST /datasets/{name}/{path} HTTP/1.1\r\n{headers}\r\n{text}".encode()

    def basket() -> list[str]:
        return random.sample(items, random.randint(1, 8))

    def visits() -> Iterator[bytes]:
        """Each list is of the user whose event came two turns before, so it is scored anew."""
        earlier = one(active), one(active)
        while True:
            yield post("events", user_id=(user := one(active)), item_id=one(items), event="view")
            yield get(lists, user_id=earlier[0])
            earlier = earlier[1], user

    one, lists = random.choice, "recommendations"
    cases: dict[str, Callable[[], bytes]] = {
        "for_you": lambda: get(lists, user_id=one(idle)),
        "new": lambda: get(lists, user_id=one(idle), kind="new"),
        "again": lambda: get(lists, user_id=one(idle), kind="again"),
        "together": lambda: post(lists, items=basket(), kind="together"),
        "similar": lambda: get("similar", item_id=one(items)),
        "for_you with rules": lambda: post(lists, user_id=one(idle), rules=RULES),
        "an event, then a list": visits().__next__,
        "for_you of a basket": lambda: post(lists, items=basket()),
    }
    every = list(cases.values())
    return cases | {"all mixed": lambda: one(every)()}


async def exchange(streams: Streams, request: bytes) -> bool:
    reader, writer = streams
    writer.write(request)
    head = (await reader.readuntil(b"\r\n\r\n")).lower()
    await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
    return head.split()[1] == b"200"


async def load(
    port: int, draw: Callable[[], bytes], rate: float, goes_on: Callable[[], bool]
) -> str:
    pool: asyncio.Queue[Streams] = asyncio.Queue()
    for _ in range(CONNECTIONS):
        pool.put_nowait(await asyncio.open_connection("127.0.0.1", port))
        await asyncio.sleep(0.02)  # one worker would take all of a burst

    async def timed(due: float) -> tuple[float, bool]:
        is_sound = await exchange(streams := await pool.get(), draw())
        pool.put_nowait(streams)
        return 1000 * (time.perf_counter() - due), is_sound

    tasks, due = [], time.perf_counter()
    while goes_on():
        due += 1 / rate
        await asyncio.sleep(due - time.perf_counter())
        tasks.append(asyncio.create_task(timed(due)))
    times, sound = np.array(await asyncio.gather(*tasks)).T
    while not pool.empty():
        pool.get_nowait()[1].close()
    p50, p99 = np.percentile(times, [50, 99])
    failed = int((sound == 0).sum())
    return f"{len(times):,} requests, {failed} failed, p50 {p50:.1f} ms, p99 {p99:.1f} ms"


async def wait_until_ready(port: int) -> None:
    """Until many new connections in a row find it so, since any worker may get one."""
    in_a_row = 0
    while in_a_row < 100:
        await asyncio.sleep(0.05)
        try:
            streams = await asyncio.open_connection("127.0.0.1", port)
        except ConnectionError:
            continue
        is_ready = await exchange(streams, f"GET /ready HTTP/1.1\r\n{HOST}\r\n".encode())
        in_a_row = in_a_row + 1 if is_ready else 0
        streams[1].close()


async def measure(folder: Path, name: str, port: int, rate: float, seconds: float) -> None:
    cases = requests(folder, name)
    await wait_until_ready(port)
    for case, draw in cases.items():
        end = time.monotonic() + seconds
        print(f"{case}: {await load(port, draw, rate, lambda: time.monotonic() < end)}")  # noqa: B023
    # The events above are new rows, so this publishes a champion, and then goes back.
    commands = f"winnowrec run {name} --select recommendations; sleep 10; winnowrec rollback {name}"
    with subprocess.Popen(["sh", "-ec", f"{commands}; sleep 10"], cwd=folder) as swapping:
        outcome = await load(port, cases["for_you"], rate, lambda: swapping.poll() is None)
    print(f"for_you beside a retraining and two swaps: {outcome}, exit {swapping.returncode}")


def main(
    source: str, name: str, workers: str = "2", rate: str = "200", seconds: str = "15"
) -> None:
    random.seed(0)
    with TemporaryDirectory() as scratch, socket.create_server(("127.0.0.1", 0)) as probe:
        folder = Path(shutil.copytree(source, Path(scratch, "shop"), symlinks=True))
        port = probe.getsockname()[1]
        probe.close()
        command = ["winnowrec", "serve", "--port", str(port), "--workers", workers]
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as service:
            try:
                asyncio.run(measure(folder, name, port, float(rate), float(seconds)))
            finally:
                service.terminate()


if __name__ == "__main__":
    main(*sys.argv[1:])
