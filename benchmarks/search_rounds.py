"""The time of a person's round through the Python API, with storing the answers.

python benchmarks/search_rounds.py DATASET [METHOD ...]     # in the working folder
"""

import sys
import time
from statistics import median

from winnowrec.models.search import methods
from winnowrec.pipelines import api

USERS, ROUNDS = 5, 6


def main(dataset: str, *names: str) -> None:
    users = api.sql("SELECT DISTINCT dataset, user_id FROM interactions ORDER BY ALL")
    for method in names or (methods.DEFAULT, "winnow_eda", "ddm_aeda"):
        times = []
        for user in users.filter(dataset=dataset)["user_id"].sample(USERS, seed=0):
            search = api.search(dataset, user=user, method=method)
            for _ in range(ROUNDS):
                shown, started = search.shown["item_id"].to_list(), time.perf_counter()
                search.answer(liked=shown[:2], disliked=shown[2:])
                times.append(1000 * (time.perf_counter() - started))
        print(f"{method}: median {median(times):.0f} ms, slowest {max(times):.0f} ms")


if __name__ == "__main__":
    main(*sys.argv[1:])
