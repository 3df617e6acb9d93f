"""An item's reviews through doc2vec (Le and Mikolov, 2014), fitted on the reviews given."""

import sys
from collections.abc import Sequence

import numpy as np
from gensim.models.doc2vec import Doc2Vec, TaggedDocument
from gensim.utils import simple_preprocess

from . import Vectors

_LEAST_WORD_COUNT = 2


def review_vectors(
    reviews: Sequence[tuple[int, str]], items: int, width: int, epochs: int, seed: int
) -> Vectors:
    """`reviews` are (item index, text). An item with no known word gets a zero row."""
    documents = [
        TaggedDocument([sys.intern(word) for word in simple_preprocess(text)], [item])
        for item, text in reviews
    ]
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
