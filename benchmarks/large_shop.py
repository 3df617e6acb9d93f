"""From raw files to served lists: 5 M rows, 500,000 users and 100,000 items with text.

python benchmarks/large_shop.py EMPTY_FOLDER [USERS]
"""

import sys
from pathlib import Path

from processes import program, timed
from shop import write_shop

from winnowrec.pipelines import api

EPOCHS = 2


def main(folder: Path, users: int = 500_000) -> None:
    write_shop(folder, users)
    for words in (
        "add shop --interactions orders.csv --items products.csv",
        f"run shop --select recommendations --set epochs={EPOCHS}",
    ):
        measured = timed([program("winnowrec"), *words.split()], folder)
        print(f"{measured.result}{words}: {measured}", flush=True)
    print(api.sql("SELECT count(DISTINCT user_id), count(*) FROM recommendations", folder=folder))


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
