"""Data with a known answer: each user likes items of one group, and content shows the group."""

import torch
from torch.nn.functional import normalize

from winnowrec.models.data import Modality, TrainingData
from winnowrec.models.evaluation import Evaluator
from winnowrec.models.neighbours.nearest_items import nearest_neighbours
from winnowrec.models.recommenders.registry import model_type
from winnowrec.models.sparse import SparseMatrix
from winnowrec.models.training.trainer import build

USERS, ITEMS, GROUPS = 300, 200, 10
CHANCE = 20 / ITEMS


def matrix(rows, width, device="cpu"):
    """From a list of each row's columns."""
    owners = [row for row, columns in enumerate(rows) for _ in columns]
    columns = [column for columns in rows for column in columns]
    return SparseMatrix.from_entries(
        torch.tensor(owners, dtype=torch.long, device=device),
        torch.tensor(columns, dtype=torch.long, device=device),
        (len(rows), width),
    )


def built(name, data, **settings):
    kind = model_type(name)
    return build(kind, kind.config_type(**settings), data, seed=0)


def planted(
    modalities=("text", "image"), missing=0, cold=0, forecasting=False, useless=(), device="cpu"
):
    """Item i is in group i % GROUPS. The first `missing` items lack the last modality.

    The last `cold` items are in no training row, and every target is one of them.
    """
    torch.manual_seed(0)
    users = torch.arange(USERS)
    warm, group = (ITEMS - cold) // GROUPS, users.unsqueeze(1) % GROUPS
    liked = torch.rand(USERS, warm).argsort(1)[:, :7] * GROUPS + group
    if cold:
        liked[:, 6:] = torch.randint(warm, ITEMS // GROUPS, (USERS, 1)) * GROUPS + group
    likes, targets = (
        SparseMatrix.from_entries(
            users.repeat_interleave(part.shape[1]).to(device),
            part.flatten().to(device),
            (USERS, ITEMS),
        )
        for part in liked.split(6, dim=1)
    )
    content = {}
    for name in modalities:
        vectors = torch.randn(ITEMS, 24) * 0.4
        if name not in useless:
            vectors += torch.randn(GROUPS, 24)[torch.arange(ITEMS) % GROUPS]
        if name == modalities[-1]:
            vectors[:missing] = 0
        vectors = normalize(vectors).to(device)
        content[name] = Modality(vectors, nearest_neighbours(vectors, 5))
    validation = Evaluator(targets, likes, torch.ones(ITEMS, dtype=torch.bool, device=device))
    seconds = 1e9 + torch.randint(10**6, (len(likes.columns),)).cumsum(0).double().to(device)
    return TrainingData(likes, likes, content, forecasting, like_seconds=seconds), validation
