"""Each feature through each way in, on a generated shop and on one ten times larger.

    python benchmarks/suite.py [USERS]     # `make bench`; the peers are in the extra `bench`

Commands include their start-up; Python calls and peers do not include their imports.
A ratio far above 10 is a cost that grows faster than its job.
"""

import json
import os
import re
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import duckdb
import httpx2
import peers
import polars as pl
import psutil
from measuring import Measured, measured
from processes import program, resident_gigabytes, timed
from shop import write_next_day, write_shop

from winnowrec.data_lake.records.datasets import Dataset, DatasetsFile
from winnowrec.data_lake.storage.store import LAKE_VARIABLE
from winnowrec.pipelines import api
from winnowrec.pipelines.cli.output import show
from winnowrec.pipelines.orchestration import PRELOADING

Row = tuple[str, str, Measured]
"""The feature, the way in, and what it took."""

REQUESTS = 50
QUERY = "SELECT item_id, count(*) FROM recommendations GROUP BY 1 ORDER BY 2 DESC LIMIT 10"
COMMANDS = {
    "start up": "--help",
    "add": "add shop --interactions 'orders*.csv' --items products.csv",
    "features and graphs": "run shop --select item_graphs",
    "train bpr": "run shop --model bpr",
    "train winnow": "run shop --model winnow",
    "train jbm_diff": "run shop --model jbm_diff",
    "user neighbours": "run shop --select user_neighbours",
    "train preference_denoiser": "run shop --model preference_denoiser",
    "train blend": "run shop --model blend",
    "champion and lists": "run shop --select recommendations",
    "nothing to do": "run shop --select recommendations",
    "query": f"sql '{QUERY}'",
    "compare": "compare shop",
    "a user's list": "recommend shop --user 1",
    "a basket's list": "recommend shop --items 1,2",
    "what goes together": "recommend shop --items 1,2 --kind together",
    "all lists": "recommend shop --all --format csv",
    "deliver": "deliver shop --to lists.parquet",
    "start a search": "search shop --user 1",
    "robustness": "run shop --select robustness",
    "simulated searches": "run shop --select searches --model winnow_managed --seed 0",
    "report": "report",
    "export": "export shop exported --format parquet",
    "gc": "gc --yes",
}
PRELOADED = (
    PRELOADING,
    "winnowrec.pipelines.orchestration.materializing",
    "scipy.stats",
    "dagster._core.storage.runs",
)
SETTINGS = f"""
[datasets.shop.settings]
epochs = {peers.EPOCHS}
[experiments]
models = ["bpr"]
ratios = [0.2]
"""


def median_of(work: Callable[[int], object]) -> float:
    seconds = []
    for number in range(REQUESTS):
        started = time.perf_counter()
        work(number)
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds)


def through_commands(folder: Path) -> Iterator[Row]:
    for feature, words in COMMANDS.items():
        yield feature, "CLI", timed([program("winnowrec"), *shlex.split(words)], folder)
        if feature == "add":
            with (folder / "datasets.toml").open("a") as file:
                file.write(SETTINGS)


def through_dagster(folder: Path) -> Iterator[Row]:
    command = [program("dagster"), "asset", "materialize", "-m", "winnowrec.pipelines.definitions"]
    new_seed = json.dumps({"resources": {"pipeline": {"config": {"seeds": [1]}}}})
    winnow = ["--select", "winnow", "--partition", "shop", "--config-json", new_seed]
    yield "train winnow", "Dagster", timed([*command, *winnow], folder)
    yield "nothing to do", "Dagster", timed([*command, *winnow], folder)
    yield (
        "robustness",
        "Dagster",
        timed([*command, "--select", "robustness", "--config-json", new_seed], folder),
    )


def in_a_shell(folder: Path) -> None:
    with duckdb.connect(folder / "data_lake/data/results.duckdb", read_only=True) as database:
        database.sql(QUERY).fetchall()


def in_memory(rows: Path) -> None:
    api.fit(pl.read_csv(rows), settings={"epochs": peers.EPOCHS}).recommend(k=peers.K)


def through_python(folder: Path) -> Iterator[Row]:
    """Each in a new process that has done its imports."""
    (bare := folder / "rows alone").mkdir()  # all that the peers are given
    settings, rows = {"epochs": peers.EPOCHS}, folder / "orders.csv"
    # Its own too, or nothing would be published.
    DatasetsFile(bare).put("shop", Dataset(interactions=str(rows), settings=settings))
    run = partial(api.run, "shop", settings=settings)
    calls: dict[str, Callable[[], object]] = {
        "add, rows alone": partial(api.add, "shop", interactions=rows, folder=bare),
        "train bpr": partial(run, models=["bpr"], folder=bare),
        "train winnow": partial(run, models=["winnow"], seeds=[2], folder=folder),
        "champion and lists, rows alone": partial(run, select=["recommendations"], folder=bare),
        "nothing to do": partial(run, models=["winnow"], folder=folder),
        "api.fit and all lists": partial(in_memory, rows),
        "query": partial(api.sql, QUERY, folder=folder),
        "a user's list": partial(api.recommend, "shop", user="1", folder=folder),
        "a basket's list": partial(api.recommend, "shop", items=["1", "2"], folder=folder),
    }
    for feature, call in calls.items():
        yield feature, "Python", measured(call, imports=PRELOADED)
    yield "query", "SQL", measured(in_a_shell, folder)


def through_http(folder: Path) -> Iterator[Row]:
    """Medians over different users and items, one request at a time."""
    command = [program("winnowrec"), "serve", "--port", "0"]
    server = psutil.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True)
    try:
        [address, _] = re.findall(r"http://\S+/", server.stderr.readline())
        with httpx2.Client(base_url=f"{address}datasets/shop", timeout=600, trust_env=False) as web:
            requests: dict[str, Callable[[int], httpx2.Response]] = {
                "a user's list": lambda n: web.get(f"/recommendations?user_id={n}"),
                "a basket's list": lambda n: web.post("/recommendations", json={"items": [f"{n}"]}),
                "what goes together": lambda n: web.post(
                    "/recommendations", json={"items": [n, n + 1], "kind": "together"}
                ),
                "a list under rules": lambda n: web.post(
                    "/recommendations", json={"user_id": n, "rules": {"at_most": {"category": 2}}}
                ),
                "a live event": lambda n: web.post(
                    "/events", json={"user_id": n, "item_id": n, "event": "view"}
                ),
                "a list after it": lambda n: web.get(f"/recommendations?user_id={n}"),
                "a customer's page": lambda n: web.get(f"{address}customer?id={n}"),
                "similar items": lambda n: web.get(f"/similar?item_id={n}"),
                "start a search": lambda n: web.post("/searches", json={"user_id": f"{n}"}),
            }
            for feature, ask in requests.items():
                seconds = median_of(lambda n: ask(n).raise_for_status())  # noqa: B023 (called now)
                yield feature, "HTTP", Measured(seconds, resident_gigabytes(server), None)
    finally:
        server.terminate()
        server.wait()


def a_day_later(folder: Path) -> Iterator[Row]:
    write_next_day(folder)
    words = shlex.split(COMMANDS["champion and lists"])
    yield "the next day's retraining", "CLI", timed([program("winnowrec"), *words], folder)


def through_peers(folder: Path) -> Iterator[Row]:
    for (feature, package), work in peers.PEERS.items():
        yield feature, package, measured(work, folder, imports=(package,))


def main(users: int = 2000) -> None:
    os.environ.pop(LAKE_VARIABLE, None)
    tables = []
    for size in (users, 10 * users):
        with tempfile.TemporaryDirectory() as name:
            write_shop(folder := Path(name), size)
            rows = []
            ways = through_commands, through_dagster, through_python, through_http, through_peers
            for way in (*ways, a_day_later):
                for feature, by, found in way(folder):
                    print(f"{size:,} users, {feature}, {by}: {found}", file=sys.stderr)
                    rows.append((feature, by, found.seconds, found.gigabytes))
        tables.append(pl.DataFrame(rows, ["feature", "by", "s", "GB"], orient="row"))
    both = tables[0].join(tables[1], ["feature", "by"], suffix=" at 10×", maintain_order="left")
    both = both.with_columns(ratio=pl.col("s at 10×") / pl.col("s")).with_row_index()
    show(both.sort(pl.col("index").min().over("feature"), "index").drop("index"))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
