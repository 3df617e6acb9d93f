"""An item's categories as a multi-hot vector."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from . import Vectors


def multi_hot(categories: Sequence[Sequence[str]], most: int) -> tuple[Vectors, list[str]]:
    """The vectors, and the category of each column: the `most` commonest, commonest first."""
    counts = Counter(name for names in categories for name in set(names))
    vocabulary = sorted(counts, key=lambda name: (-counts[name], name))[:most]
    column = {name: index for index, name in enumerate(vocabulary)}
    vectors = np.zeros((len(categories), len(vocabulary)), np.float32)
    for row, names in enumerate(categories):
        vectors[row, [column[name] for name in names if name in column]] = 1
    return vectors, vocabulary
