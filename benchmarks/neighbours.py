"""The item graph of generated, clustered vectors, beside faiss's exact index.

python benchmarks/neighbours.py [ITEMS_FOR_EXACT [ITEMS_FOR_APPROXIMATE]]
"""

import sys

import faiss
import torch
from measuring import measured
from torch.nn.functional import normalize

from winnowrec.models.neighbours.nearest_items import approximate_neighbours, nearest_neighbours

WIDTH, LATENT_WIDTH, K = 384, 32, 10


def vectors(items: int) -> torch.Tensor:
    """Like sentence vectors: overlapping topics, in far fewer directions than there are columns."""
    torch.manual_seed(0)
    latent = torch.randn(300, LATENT_WIDTH)[torch.randint(300, (items,))] + torch.randn(
        items, LATENT_WIDTH
    )
    return normalize(
        torch.randn(items, WIDTH).addmm_(latent, torch.randn(LATENT_WIDTH, WIDTH), beta=3)
    )


def exact(items: int) -> float:
    return nearest_neighbours(vectors(items), K).values.mean().item()


def with_faiss(items: int) -> float:
    unit, index = vectors(items).numpy(), faiss.IndexFlatIP(WIDTH)
    index.add(unit)
    return float(index.search(unit, K + 1)[0][:, 1:].mean())


def approximate(items: int) -> float:
    return approximate_neighbours(vectors(items), K)[1] or 1.0


def main(items: int = 100_000, many: int = 300_000) -> None:
    for work in (exact, with_faiss):
        found = measured(work, items)
        print(f"{work.__name__}, {items:,} items: {found}; mean cosine {found.result:.5f}")
    found = measured(approximate, many)
    print(f"approximate, {many:,} items: {found}; recall {found.result:.3f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
