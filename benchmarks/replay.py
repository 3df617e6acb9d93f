"""Replay a real shop's last weeks: how each champion's lists did, and what that record costs.

python benchmarks/replay.py ORDER_LINES.csv.xz FOLDER [STEPS [DAYS_A_STEP [MODEL [ONE_USER_IN]]]]

The file is UCI's Online Retail. Days without orders are not counted.
"""

import sys
from pathlib import Path

import polars as pl
from xopen import xopen

from winnowrec.data_lake.records.publications import ARCHIVE, OUTCOMES
from winnowrec.data_lake.storage import garbage
from winnowrec.data_lake.storage.store import Lake
from winnowrec.pipelines import api

NAME = "retail"


def retrain(folder: Path, label: str) -> None:
    api.run(NAME, select=["recommendations"], folder=folder)
    root = Lake.of(folder).root
    parts = {"the lake": root} | {stage: root / "stages" / stage for stage in (ARCHIVE, OUTCOMES)}
    sizes = (
        f"{name} {garbage.described([path])['megabytes'][0]:.2f}" for name, path in parts.items()
    )
    print(f"{label}, in MB: {', '.join(sizes)}", flush=True)


def main(
    path: str, name: str, steps: str = "4", days: str = "6", model: str = "blend", one_in: str = "1"
) -> None:
    with xopen(path, "rb") as file:
        lines = pl.read_csv(file.read(), infer_schema=False)
    if int(one_in) > 1:
        lines = lines.filter(pl.col("CustomerID").cast(int) % int(one_in) == 0)
    days_left = pl.col("InvoiceDate").str.slice(0, 10).rank("dense", descending=True).cast(int) - 1
    step = (int(steps) - days_left // int(days)).clip(0)
    (feed := (folder := Path(name)) / "feed").mkdir(parents=True)
    for number in range(int(steps) + 1):
        lines.filter(step == number).write_csv(feed / f"orders-{number}.csv")
        if number == 0:
            api.add(NAME, interactions=feed, settings={"candidates": [model]}, folder=folder)
        retrain(folder, f"Step {number}")
    with pl.Config(tbl_cols=-1, tbl_rows=-1, tbl_width_chars=200, float_precision=4):
        print(api.sql("SELECT * EXCLUDE (dataset, published_at) FROM outcomes", folder=folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
