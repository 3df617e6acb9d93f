"""From raw files to served lists: 5 M rows, 500,000 users and 100,000 items with text.

Then the next day's retraining.

python benchmarks/large_shop.py EMPTY_FOLDER [USERS [MODEL]]
"""

import shlex
import sys
from pathlib import Path

from processes import program, timed
from shop import write_next_day, write_shop

from winnowrec.data_lake.records.datasets import Dataset, DatasetsFile

EPOCHS = 3


def main(folder: Path, users: str = "500000", model: str = "blend") -> None:
    def run(words: str) -> None:
        measured = timed([program("winnowrec"), *shlex.split(words)], folder)
        print(f"{measured.result}{words}: {measured}", flush=True)

    write_shop(folder, int(users))
    dataset = Dataset(interactions="orders.csv", settings={"epochs": EPOCHS, "candidates": model})
    DatasetsFile(folder).put("shop", dataset)
    run("add shop --interactions 'orders*.csv' --items products.csv")
    run("run shop --select text_features")
    run("run shop --select recommendations")
    run("run shop --select recommendations")  # nothing to do
    run("recommend shop --user 1")
    run("recommend shop --items 1,2")
    run("sql 'SELECT count(DISTINCT user_id), count(*) FROM recommendations'")
    write_next_day(folder)
    run("run shop --select recommendations")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
