"""An item's reviews through doc2vec (Le and Mikolov, 2014), fitted on the reviews given."""

import sys
from collections.abc import Sequence

import numpy as np
import regex
from gensim.models.doc2vec import Doc2Vec, TaggedDocument

from . import Vectors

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
    documents = [TaggedDocument([*map(sys.intern, words(text))], [item]) for item, text in reviews]
    # One worker, because more do not repeat.
    model = Doc2Vec(vector_size=width, dm=0, min_count=_LEAST_WORD_COUNT, workers=1, seed=seed)
    model.build_vocab(documents)
    vectors = np.zeros((items, width), np.float32)
    if len(model.wv):
        initial = model.dv.vectors.copy()
        model.train(documents, total_examples=len(documents), epochs=epochs)
        trained = np.flatnonzero((model.dv.vectors != initial).any(axis=1))
        vectors[trained] = model.dv.vectors[trained]
    return vectors
