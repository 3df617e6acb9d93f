"""Users' lists from the champion, beside `implicit`'s batch `recommend` at the same width.

python benchmarks/batch_lists.py DATASET     # in the working folder; needs implicit
"""

import sys
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

import numpy as np
from scipy.sparse import csr_matrix

from winnowrec.assets.serving.batch_lists import user_lists
from winnowrec.assets.serving.offer import ListRequest
from winnowrec.assets.serving.served_model import ServedModel
from winnowrec.assets.training.loaded import Loaded, serving_run
from winnowrec.data_lake.storage.store import Lake

K, REPEATS, MOST_USERS = 20, 2, 40_000


def best_seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(REPEATS):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def main(dataset: str) -> None:
    lake = Lake.of(Path.cwd())
    loaded = Loaded(lake, serving_run(lake, dataset, None), "auto")
    users = loaded.inputs.users.ids.head(MOST_USERS)
    rows = loaded.inputs.rows.join(users.to_frame(), "user_id", "semi", maintain_order="left")
    served = ServedModel(
        loaded, rows, loaded.latest["interactions"], loaded.latest["items"], repeats=False
    )
    data, width = loaded.model.data, vars(loaded.model.scorer())["items"].shape[1]
    peer, random = (
        import_module("implicit.als").AlternatingLeastSquares(width),
        np.random.default_rng(0),
    )
    peer.user_factors, peer.item_factors = (
        random.standard_normal((count, width), np.float32) for count in (data.users, data.items)
    )
    parts = data.seen.values.numpy(), data.seen.columns.numpy(), data.seen.offsets.numpy()
    seen = csr_matrix(parts, (data.users, data.items))[: len(users)]
    ours = best_seconds(lambda: user_lists(served, ListRequest(K)))
    theirs = best_seconds(lambda: peer.recommend(np.arange(len(users)), seen, K))
    print(
        f"width {width}: {len(users) / ours:,.0f} users a second against "
        f"{len(users) / theirs:,.0f}, {theirs / ours:.2f}×"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
