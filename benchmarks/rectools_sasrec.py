"""The validation Recall@20 of RecTools' SASRec after each epoch, under leave-last-out.

python benchmarks/rectools_sasrec.py INTERACTIONS_CSV MINUTES

Run it in an environment of its own that has `rectools[torch]`, which needs an older NumPy. Our
side's times are in the table `epochs`, after `winnowrec run NAME --model blend`.
"""

import sys
import time
from importlib import import_module
from typing import Any

K = 20
# The quickest that is true to the model: few histories are longer, and it pads each to this.
SETTINGS = {"session_max_len": 20, "n_factors": 64, "n_blocks": 2, "n_heads": 2, "loss": "softmax"}
TRAINING = {"dropout_rate": 0.5, "lr": 0.003, "batch_size": 128, "deterministic": True}


def split(file: str) -> tuple[Any, Any]:
    """The training rows, and each user's last but one."""
    pandas = import_module("pandas")
    rows = pandas.read_csv(file).sort_values(["user_id", "timestamp"], kind="stable")
    rows = rows.assign(weight=1.0, datetime=pandas.to_datetime(rows["timestamp"], unit="s"))
    from_end = rows.groupby("user_id").cumcount(ascending=False)
    return rows[from_end > 1], rows[from_end == 1]


def main(file: str, minutes: float) -> None:
    import_module("torch").manual_seed(0)
    train, valid = split(file)
    dataset = import_module("rectools.dataset").Dataset.construct(train)
    model = import_module("rectools.models").SASRecModel(**SETTINGS, **TRAINING)
    seconds, epoch = 0.0, 0
    while seconds < 60 * minutes:
        started, epoch = time.perf_counter(), epoch + 1
        model.fit_partial(dataset, min_epochs=1, max_epochs=1)
        seconds += time.perf_counter() - started
        lists = model.recommend(valid["user_id"], dataset, K, filter_viewed=True)
        recall = len(lists.merge(valid, on=["user_id", "item_id"])) / len(valid)
        print(f"epoch {epoch}: {seconds:.0f} s of training, recall@{K} {recall:.4f}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]))
