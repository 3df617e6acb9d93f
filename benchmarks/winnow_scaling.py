"""Time winnow's training steps on generated shops of growing size.

    python benchmarks/winnow_scaling.py [USERS ...]

Content and neighbours are random: the worst case for how many rows a step touches.
"""

import statistics
import sys
import tempfile
import time
from itertools import islice, pairwise
from pathlib import Path

import polars as pl
import torch
from torch.nn.functional import normalize

from winnowrec.data_lake.demo import FILES
from winnowrec.data_lake.demo.shop import write_shop
from winnowrec.models.data import Modality, TrainingData
from winnowrec.models.recommenders.winnow import Winnow, WinnowConfig
from winnowrec.models.sparse import SparseMatrix
from winnowrec.models.training.trainer import build, step
from winnowrec.pipelines.cli.output import show

DEFAULT_USERS = [50_000, 100_000, 200_000, 400_000]
STEPS, BATCH = 8, 2048
NEIGHBOURS, FEATURE_WIDTH = 10, 128


def generated(users: int) -> TrainingData:
    with tempfile.TemporaryDirectory() as folder:
        write_shop(Path(folder), users, images=False)
        rows = pl.read_csv(Path(folder) / FILES["interactions"], columns=["user_id", "item_id"])
    rows = rows.unique(["user_id", "item_id"], maintain_order=True)
    owners, items = rows.select(pl.col("user_id", "item_id").rank("dense") - 1).to_torch().long().T
    count = int(items.max()) + 1
    likes = SparseMatrix.from_entries(owners, items, (users, count))
    sources = torch.arange(count).repeat(NEIGHBOURS)
    graph = SparseMatrix.from_entries(sources, torch.randint_like(sources, count), (count, count))
    content = Modality(normalize(torch.randn(count, FEATURE_WIDTH)), graph)
    return TrainingData(likes, likes, {"text": content})


def main() -> None:
    rows = []
    for users in [int(size) for size in sys.argv[1:]] or DEFAULT_USERS:
        data = generated(users)
        model = build(
            Winnow, WinnowConfig(batch_size=BATCH, grouped_users=users), data, seed=0
        ).train()
        optimizer, moments = model.optimizer(), [time.perf_counter()]
        for loss in islice(model.losses(), STEPS):
            step(loss, optimizer)
            moments.append(time.perf_counter())
        seconds = statistics.median(later - earlier for earlier, later in pairwise(moments))
        rows.append((users, data.items, len(data.likes.columns), seconds))
    show(
        pl.DataFrame(rows, ["users", "items", "likes", f"seconds_for_{BATCH}_users"], orient="row")
    )


if __name__ == "__main__":
    main()
