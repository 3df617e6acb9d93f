"""`add` on generated order lines with guests and returns, and then one more daily file.

python benchmarks/order_lines.py [LINES ...]
"""

import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl
from measuring import measured

from winnowrec.assets.cache.context import RunContext
from winnowrec.assets.ingest import ingestion
from winnowrec.pipelines import api

LINES_AN_ORDER, ORDERS_A_CUSTOMER, LINES_AN_ITEM, DAYS, CHUNK = 5, 5, 200, 365, 1_000_000
GUEST_SHARE, RETURN_SHARE = 0.2, 0.02


def lines(first: int, count: int, total: int) -> pl.DataFrame:
    """Under Online Retail's headers. Each customer keeps to a part of the catalogue."""
    random, orders = np.random.default_rng(first), np.arange(first, first + count) // LINES_AN_ORDER
    customers, items = total // LINES_AN_ORDER // ORDERS_A_CUSTOMER, total // LINES_AN_ITEM
    user = random.integers(customers, size=count // LINES_AN_ORDER + 2)[orders - orders[0]]
    item = pl.lit((user * 7 + random.geometric(0.03, count)) % items)
    seconds = orders * (DAYS * 86_400 * LINES_AN_ORDER / total)
    return pl.select(
        InvoiceNo=orders,
        StockCode=pl.format("SKU{}", item),
        Description=pl.format("HANGING HEART LANTERN NUMBER {}", item),
        Quantity=random.integers(1, 12, count)
        * np.where(random.random(count) < RETURN_SHARE, -1, 1),
        InvoiceDate=datetime(2024, 1, 1) + pl.duration(seconds=pl.lit(seconds.astype(int))),
        UnitPrice=(item % 900 + 50) / 100,
        CustomerID=pl.when(pl.lit(user % 100 >= 100 * GUEST_SHARE)).then(pl.lit(user)),
    )


def write(path: Path, first: int, count: int, total: int) -> None:
    with path.open("wb") as file:
        for start in range(first, first + count, CHUNK):
            rows = lines(start, min(CHUNK, first + count - start), total)
            rows.write_csv(file, include_header=start == first, datetime_format="%F %T")


def add(folder: Path) -> None:
    api.add("shop", interactions=folder / "feed", folder=folder)


def next_day(folder: Path) -> float:
    """Returns how long the reading alone takes."""
    context, started = RunContext(folder, "shop"), time.perf_counter()
    ingestion.admitted_files(context)
    seconds = time.perf_counter() - started
    ingestion.items(context)
    return seconds


def main(total: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        (feed := (folder := Path(name)) / "feed").mkdir()
        measured(write, feed / "history.csv", 0, total, total)
        print(f"{total:,} lines: add {measured(add, folder)}")
        write(feed / "next-day.csv", total, total // DAYS, total)
        again = measured(next_day, folder)
        print(f"  one more day: {again}, of which reading {again.result:.2f} s")


if __name__ == "__main__":
    for size in sys.argv[1:] or ["1_000_000", "10_000_000"]:
        main(int(size))
