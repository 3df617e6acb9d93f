"""Each way to speed up ranking, on and off, with a trained winnow.

    OMP_NUM_THREADS=1 python benchmarks/top_k.py MMREC_FOLDER
    OMP_NUM_THREADS=1 python benchmarks/top_k.py USERS           # of a generated shop

Times are the processor's, and the two sides take turns, so that other work disturbs them little.
"""

import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl
import torch
from winnow_scaling import NEIGHBOURS, generated

from winnowrec.models.data import Modality, TrainingData
from winnowrec.models.device import fast_dtype
from winnowrec.models.evaluation import Evaluator
from winnowrec.models.features.reduction import reduction
from winnowrec.models.neighbours.nearest_items import nearest_neighbours
from winnowrec.models.ranking import top_items
from winnowrec.models.recommenders.winnow import Winnow, WinnowConfig
from winnowrec.models.sparse import SparseMatrix
from winnowrec.models.training import trainer
from winnowrec.pipelines.start_up import tune_process

K, EPOCHS, REPEATS = 20, 3, 3
FEW_USERS, MANY_USERS = 4096, 20_000

Work = Callable[[], object]


def from_mmrec(folder: Path) -> tuple[TrainingData, SparseMatrix]:
    """Also the validation rows."""
    rows = pl.read_csv(next(folder.glob("*.inter")), separator="\t")
    users, items, split = rows.select("userID", "itemID", "x_label").to_torch().long().T
    shape = int(users.max()) + 1, int(items.max()) + 1
    likes, targets = (
        SparseMatrix.from_entries(users[split == n], items[split == n], shape) for n in (0, 1)
    )
    content = {}
    for path in sorted(folder.glob("*_feat.npy")):
        wide = np.load(path).astype(np.float32)
        vectors = torch.from_numpy(reduction(wide, 128)(wide))
        content[path.stem] = Modality(vectors, nearest_neighbours(vectors, NEIGHBOURS))
    return TrainingData(likes, likes, content), targets


def from_generated(users: int) -> tuple[TrainingData, SparseMatrix]:
    whole = generated(users)
    held_out = whole.likes.places == 0
    likes = whole.likes.keep(~held_out)
    return TrainingData(likes, likes, whole.modalities), whole.likes.keep(held_out)


def race(name: str, on: Work, off: Work) -> None:
    def seconds(work: Work) -> float:
        started = time.process_time()
        work()
        return time.process_time() - started

    ratios = [seconds(off) / seconds(on) for _ in range(REPEATS)]
    print(f"{name}: {statistics.median(ratios):.2f}× ({min(ratios):.2f} to {max(ratios):.2f})")


@torch.no_grad()
def race_all(model: Winnow, validation: Evaluator) -> None:
    score, dtype = model.scorer(), fast_dtype(model.data.device)
    assert isinstance(score, top_items.DotProducts)
    users = torch.arange(model.data.users)
    lists = partial(top_items.top_k, k=K, masked=model.data.seen)
    few, many = (partial(lists, score, users[:count]) for count in (FEW_USERS, MANY_USERS))

    def without(name: str, stand_in: object, work: Work) -> Work:
        return patch.object(top_items, name, stand_in)(work)

    race(f"{dtype} groups", few, without("largest", lambda rows, k: rows.float().topk(k), few))
    race(
        f"{dtype} skipped users",
        lambda: validation.measure(score),
        lambda: validation.measure(score, validation.rank(score, K)),
    )
    if dtype == torch.float32:
        race(f"{dtype} bound", many, without("bounded_if_quicker", lambda *asked: None, many))
    else:
        exact = replace(score, may_round=False)
        race(f"{dtype} shortlist", few, partial(lists, exact, users[:FEW_USERS]))


def main(source: str) -> None:
    tune_process()
    torch.manual_seed(0)
    data, targets = from_generated(int(source)) if source.isdigit() else from_mmrec(Path(source))
    catalogue = torch.ones(data.items, dtype=torch.bool)
    validation = Evaluator(targets, data.seen, catalogue).sampled(FEW_USERS)
    model = trainer.build(Winnow, WinnowConfig(epochs=EPOCHS), data, seed=0)
    trainer.train(model, validation, seed=0)
    print(f"{data.users:,} users, {data.items:,} items")
    if fast_dtype(data.device) != torch.float32:
        race_all(model, validation)
    with patch.object(torch.cpu, "get_capabilities", dict):
        race_all(model, validation)


if __name__ == "__main__":
    main(*sys.argv[1:])
