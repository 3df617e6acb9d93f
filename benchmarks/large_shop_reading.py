"""`add` on the large shop, and on one with ten times its rows, users and items.

python benchmarks/large_shop_reading.py [USERS]
"""

import sys
import tempfile
from pathlib import Path

from measuring import measured
from shop import write_shop

from winnowrec.pipelines import api


def add(folder: Path) -> int:
    rows, items = folder / "orders.csv", folder / "products.csv"
    added = api.add("shop", interactions=rows, items=items, folder=folder)
    return int(added.summary["events"])


def main(users: int = 500_000) -> None:
    for size in (users, 10 * users):
        with tempfile.TemporaryDirectory() as name:
            measured(write_shop, Path(name), size)
            found = measured(add, Path(name))
            print(f"{found.result:,} rows: {found}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
