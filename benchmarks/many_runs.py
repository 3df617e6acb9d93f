"""Publishing and querying a lake of many runs.

python benchmarks/many_runs.py [RUNS ...]
"""

import json
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

from processes import program, timed
from shop import write_shop

from winnowrec.data_lake.records import runs
from winnowrec.data_lake.sql import catalog
from winnowrec.data_lake.storage.files import digest
from winnowrec.data_lake.storage.store import Lake
from winnowrec.pipelines import api

EPOCHS = 30


def multiply(lake: Lake, count: int) -> None:
    """Copy one real run under new ids."""
    [run, *others] = lake.artifacts(runs.STAGE)
    manifest = json.loads((run.folder / "manifest.json").read_bytes())
    for number in range(len(others) + 1, count):
        copy = shutil.copytree(
            run.folder, run.folder.with_name(digest(number)), copy_function=os.link
        )
        (copy / "manifest.json").unlink()
        manifest["facts"] |= {"run_id": copy.name[:16], "seed": number}
        (copy / "manifest.json").write_text(json.dumps(manifest, indent=1))


def main(*counts: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        write_shop(folder := Path(name), 1000)
        api.add("shop", interactions=folder / "orders.csv", folder=folder)
        settings = {"epochs": EPOCHS, "patience": EPOCHS}
        api.run("shop", models=["bpr"], settings=settings, folder=folder)
        lake, winnowrec = Lake.of(folder), program("winnowrec")
        for count in counts or (500, 5000):
            multiply(lake, count)
            started = time.perf_counter()
            catalog.publish(lake)
            print(f"{count:,} runs: publishing {time.perf_counter() - started:.1f} s")
            run = ["run", "shop", "--model", "popularity", "--seed", str(count)]
            for label, words in [
                ("sql", ["sql", "SELECT count(*) FROM trial_metrics"]),
                ("a run of popularity", run),
                ("the same again", run),
                ("recommend", ["recommend", "shop", "--user", "1"]),
            ]:
                print(f"  {label}: {timed([winnowrec, *words], folder)}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
