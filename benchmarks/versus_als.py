"""From a frame to every user's list, at the best validation recall that implicit's ALS reaches.

python benchmarks/versus_als.py sports MMREC_SPORTS_FOLDER
python benchmarks/versus_als.py retail order_lines.csv.xz
"""

import lzma
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from implicit.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from winnowrec.pipelines import api

K, PAIR = 20, ["user_id", "item_id"]
ALS_OPTIONS = {
    "factors": (64, 256),
    "confidence": (20, 5, 80),
    "regularization": (50, 10, 250),
    "half_life_days": (60, 15, 365),
    "iterations": (6, 15),
}
_NARROW = {"width": 128, "content_weight": 0, "without": "image"}
_HASTY = {"grouped_users": 0, "learning_rate": 0.05}
OURS: dict[str, list[tuple[str, dict[str, Any]]]] = {
    "sports": [("winnow", _NARROW | _HASTY | {"epochs": epochs}) for epochs in (1, 2, 3, 5)],
    "retail": [
        ("most_ordered", {"half_life_days": days, "sales_half_life_days": 14})
        for days in (180, 60, 20)
    ],
}
"""The cheapest first."""


@dataclass(frozen=True)
class Task:
    train: pl.DataFrame
    valid: pl.DataFrame
    repeats: bool
    vectors: Mapping[str, Any]

    def scored(self, lists_of: Callable[[], pl.DataFrame]) -> tuple[float, float]:
        """Recall, by the same plain count for both sides, and seconds."""
        started = time.perf_counter()
        lists, seconds = lists_of(), time.perf_counter() - started
        wanted = self.valid.select(PAIR).unique().join(self.train, "user_id", "semi")
        found = wanted.join(lists.select(*PAIR, hit=1), PAIR, "left").fill_null(0)
        return found.group_by("user_id").agg(pl.mean("hit")).select(pl.mean("hit")).item(), seconds


def sports(folder: Path) -> Task:
    rows = pl.read_csv(folder / "sports.inter", separator="\t")
    train, valid = (
        rows.filter(x_label=label).select(user_id="userID", item_id="itemID") for label in (0, 1)
    )
    matrices = {name: np.load(folder / f"{name}_feat.npy") for name in ("text", "image")}
    return Task(train, valid, False, {n: (range(len(m)), m) for n, m in matrices.items()})


def retail(path: Path) -> Task:
    lines = pl.read_csv(lzma.decompress(path.read_bytes()), infer_schema=False)
    rows = lines.filter(pl.col("Quantity").cast(int) > 0).select(
        user_id="CustomerID",
        item_id="StockCode",
        timestamp=pl.col("InvoiceDate").str.to_datetime(),
    )
    train, valid, _ = api.split(rows.drop_nulls(), "time")
    return Task(train, valid, True, {})


def als_lists(task: Task, confidence: float, half_life_days: float, **options: Any) -> pl.DataFrame:
    rows, weights = task.train, np.ones(len(task.train))
    if "timestamp" in rows:
        ages = rows.select((pl.max("timestamp") - pl.col("timestamp")).dt.total_days()).to_series()
        weights = 0.5 ** (ages.to_numpy() / half_life_days)
    users, items = (rows[name].unique().sort() for name in PAIR)
    cells = tuple(rows[name].rank("dense").to_numpy() - 1 for name in PAIR)
    likes = csr_matrix((weights.astype(np.float32), cells))
    likes.data = 1 + confidence * np.log1p(likes.data)
    with threadpool_limits(1, "blas"):  # as implicit asks
        model = AlternatingLeastSquares(random_state=0, **options)
        model.fit(likes, show_progress=False)
    every = np.arange(len(users))
    best, _ = model.recommend(every, likes, K, filter_already_liked_items=not task.repeats)
    return pl.select(user_id=users.gather(every.repeat(K)), item_id=items.gather(best.ravel()))


def our_lists(task: Task, model: str, settings: Mapping[str, Any], validate: bool) -> pl.DataFrame:
    fitted = api.fit(task.train, None, model, settings, vectors=task.vectors, validate=validate)
    return fitted.recommend(k=K)


def main(name: str, path: str) -> None:
    task = {"sports": sports, "retail": retail}[name](Path(path))
    chosen: dict[str, Any] = {option: values[0] for option, values in ALS_OPTIONS.items()}
    best = task.scored(partial(als_lists, task, **chosen))
    for option, values in ALS_OPTIONS.items():
        for value in values[1:] if task.repeats or option != "half_life_days" else ():
            tried = chosen | {option: value}
            if (found := task.scored(partial(als_lists, task, **tried)))[0] > best[0]:
                best, chosen = found, tried
    print(f"ALS {chosen}: recall {best[0]:.4f} in {best[1]:.2f} s", flush=True)
    api.fit(task.train.head(2000), None, "winnow", {"epochs": 1}).recommend()  # the imports
    for model, settings in OURS[name]:
        recall, seconds = task.scored(partial(our_lists, task, model, settings, False))
        print(f"{model} {settings}: recall {recall:.4f} in {seconds:.2f} s", flush=True)
        if recall >= best[0]:
            break
    recall, seconds = task.scored(partial(our_lists, task, model, settings, True))
    print(f"  validated and trained again: recall {recall:.4f} in {seconds:.2f} s")
    print(f"ALS again: {task.scored(partial(als_lists, task, **chosen))[1]:.2f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
