"""The nearest that other packages come to the suite's features, on the same files."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

EPOCHS, WIDTH, K = 5, 64, 20


def orders(folder: Path) -> Any:
    table = import_module("pandas").read_csv(folder / "orders.csv").sort_values("timestamp")
    return table.drop_duplicates(["user_id", "item_id"])


def split_with_pandas(folder: Path) -> None:
    rows = orders(folder)
    rows["held_out"] = rows.groupby("user_id").cumcount(ascending=False) < 2
    rows.to_parquet(folder / "by_pandas.parquet")


def bpr_with_cornac(folder: Path) -> None:
    """One evaluation, where ours validates after each epoch and then scores both splits."""
    cornac, rows = import_module("cornac"), orders(folder)
    triples = list(zip(rows["user_id"], rows["item_id"], np.ones(len(rows)), strict=True))
    split = cornac.eval_methods.RatioSplit(triples, test_size=0.1, rating_threshold=1, seed=0)
    model = cornac.models.BPR(k=WIDTH, max_iter=EPOCHS)
    split.evaluate(model, [cornac.metrics.Recall(K)], user_based=True)


def lists_with_implicit(folder: Path) -> None:
    """One fit and every user's list, where ours also judges its candidates first."""
    rows = orders(folder)
    likes = csr_matrix((np.ones(len(rows), np.float32), (rows["user_id"], rows["item_id"])))
    with import_module("threadpoolctl").threadpool_limits(1, "blas"):  # as implicit asks
        model = import_module("implicit.als").AlternatingLeastSquares(WIDTH, iterations=EPOCHS)
        model.fit(likes, show_progress=False)
        model.recommend(np.arange(likes.shape[0]), likes, K)


PEERS: dict[tuple[str, str], Callable[[Path], None]] = {
    ("add, rows alone", "pandas"): split_with_pandas,
    ("train bpr", "cornac"): bpr_with_cornac,
    ("champion and lists, rows alone", "implicit"): lists_with_implicit,
}
