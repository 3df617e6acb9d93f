"""Paragraph vectors as a distributed bag of words (Le and Mikolov, 2014).

Each document's vector learns to tell its own words from words drawn at random.
"""

import torch
from torch import Tensor

_NEGATIVES = 5
_FIRST_RATE, _LAST_RATE = 0.05, 0.0001
_COMMON_SHARE = 0.001
"""A word that is more common than this is passed over at random."""
_SHARED_NEGATIVES = 64
# A batch's steps are added up, so it may hold only a few for any one vector.
_LARGEST_BATCH, _STEPS_A_VECTOR = 512, 16


@torch.no_grad()
def paragraph_vectors(
    documents: Tensor, words: Tensor, count: int, width: int, epochs: int, seed: int
) -> Tensor:
    """From a document's and a word's index for each token. One with no token gets a zero row."""
    random = torch.Generator().manual_seed(seed)
    frequencies, lengths = words.bincount().float(), documents.bincount(minlength=count)
    rarity = _COMMON_SHARE * len(words) / frequencies
    kept_shares, noise = rarity.sqrt() + rarity, (frequencies**0.75).cumsum(0)
    vectors = (torch.rand(count, width, generator=random) * 2 - 1) / width
    outputs = torch.zeros(len(frequencies), width)
    spread = min(len(words) // int(lengths.max()), len(frequencies) // (1 + _NEGATIVES) + 1)
    size = min(_LARGEST_BATCH, _STEPS_A_VECTOR * spread)
    for epoch in range(epochs):
        tokens = (torch.rand(len(words), generator=random) < kept_shares[words]).nonzero()[:, 0]
        batches = tokens[torch.randperm(len(tokens), generator=random)].split(size)
        lots = torch.rand(len(batches), _SHARED_NEGATIVES, generator=random) * noise[-1]
        drawn = torch.searchsorted(noise[:-1], lots)
        for step, (batch, others) in enumerate(zip(batches, drawn, strict=True)):
            rate = _FIRST_RATE + (_LAST_RATE - _FIRST_RATE) * (epoch + step / len(batches)) / epochs
            _step(vectors, outputs, documents[batch], words[batch], others, rate)
    return vectors * (lengths > 0).unsqueeze(1)


def _step(
    vectors: Tensor, outputs: Tensor, documents: Tensor, words: Tensor, others: Tensor, rate: float
) -> None:
    """The whole batch shares its negative words, which makes their part one matrix product."""
    own, wanted = vectors.index_select(0, documents), outputs.index_select(0, words)
    unwanted = outputs.index_select(0, others)
    pulls = torch.linalg.vecdot(own, wanted).neg_().sigmoid_().mul_(rate).unsqueeze(1)
    pushes = (own @ unwanted.T).sigmoid_().mul_(-rate * _NEGATIVES / len(others))
    vectors.index_add_(0, documents, wanted.mul_(pulls).addmm_(pushes, unwanted))
    outputs.index_add_(0, others, pushes.T @ own)
    outputs.index_add_(0, words, own.mul_(pulls))
