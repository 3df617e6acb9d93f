"""An item's reviews through doc2vec (Le and Mikolov, 2014), fitted on the reviews given."""

from array import array
from collections.abc import Sequence

import numpy as np
import regex
import torch

from . import Vectors
from .doc2vec import paragraph_vectors

_LEAST_WORD_COUNT = 2
_WORD_LENGTHS = range(2, 16)
_LETTER = r"[\p{Letter}\p{Mark}]"
# Complex_Context is Thai, Lao, Khmer, Burmese and their kin.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ーｰﾞﾟ\p{Line_Break=Complex_Context}]"
_RUNS = regex.compile(rf"(?V1)({_UNSPACED}+)|(\p{{Letter}}[{_LETTER}--{_UNSPACED}]*)")


def words(text: str) -> list[str]:
    """In a script without spaces, such as Chinese, Japanese or Thai, each pair of characters."""
    found = []
    for unspaced, word in _RUNS.findall(text.lower()):
        if unspaced:
            found += [unspaced[start : start + 2] for start in range(max(1, len(unspaced) - 1))]
        elif len(word) in _WORD_LENGTHS:
            found.append(word)
    return found


def review_vectors(
    reviews: Sequence[tuple[int, str]], items: int, width: int, epochs: int, seed: int
) -> Vectors:
    """`reviews` are (item index, text). An item with no known word gets a zero row."""
    numbers: dict[str, int] = {}
    documents, tokens = array("q"), array("q")
    for item, text in reviews:
        found = [numbers.setdefault(word, len(numbers)) for word in words(text)]
        tokens.extend(found)
        documents.extend([item] * len(found))
    owners, indices = (torch.from_numpy(np.asarray(column)) for column in (documents, tokens))
    is_known = indices.bincount() >= _LEAST_WORD_COUNT
    if not (kept := is_known[indices]).any():
        return np.zeros((items, width), np.float32)
    known = (is_known.cumsum(0) - 1)[indices[kept]]
    return paragraph_vectors(owners[kept], known, items, width, epochs, seed).numpy()
