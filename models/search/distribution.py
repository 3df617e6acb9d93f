"""The estimation of distribution's operators (DDM-AEDA, Eq. 14-18), for many users at once."""

import math

import torch
from torch import Tensor
from torch.nn.functional import normalize

from winnowrec.models.device import fast_dtype
from winnowrec.models.ranking.top_items import largest

from .search_settings import SearchSettings

_BLOCK_CORRELATIONS = {"cpu": 1 << 22, "cuda": 1 << 28}


def ratios(settings: SearchSettings, spent: float) -> tuple[float, float]:
    """sr and cs, when FEs / FEs_max is `spent`."""
    if not settings.adaptive:
        return settings.sr, settings.cs
    spent = min(spent, 1)
    sr = settings.sr_max - (settings.sr_max - settings.sr_min) * math.pow(spent, 0.1)  # Eq. 16
    cs = 1 - (1 - settings.sr_min) * spent**2  # Eq. 18
    return sr, max(cs, sr)


def draw(selected: Tensor, informing: Tensor, count: int, random: torch.Generator) -> Tensor:
    """Users × `count` × width, from Eq. 14 with the mean of Eq. 15 and the covariance of Eq. 17.

    `selected` is P_sr and `informing` is H. The covariance is singular and is never formed: the
    deviations, mixed by standard normal weights, have exactly that distribution.
    """
    mean = selected.mean(1, keepdim=True)
    users, size, _ = informing.shape
    weights = torch.randn(users, count, size, generator=random).to(informing.device)
    return mean.baddbmm(weights / math.sqrt(size), informing - mean)


def standardised(vectors: Tensor) -> Tensor:
    """Rows whose dot products are Pearson's correlations."""
    return normalize(vectors - vectors.mean(-1, keepdim=True), dim=-1)


def match(samples: Tensor, items: Tensor, available: Tensor) -> Tensor:
    """Users × samples: each sample's most correlated available item, or -1 where they run out.

    `items` are `standardised`. Where samples share a best item, the closest seconds fill in.
    """
    users, count, _ = samples.shape
    dtype, step = fast_dtype(items.device), _BLOCK_CORRELATIONS[items.device.type]
    samples, columns = standardised(samples).to(dtype), items.to(dtype).T
    barred = torch.zeros_like(available, dtype=dtype).masked_fill_(~available, -3).unsqueeze(1)
    closeness = torch.empty_like(available, dtype=torch.float)
    step = max(1, step // (count * len(items)))
    for block in (slice(start, start + step) for start in range(0, users, step)):
        correlations = (samples[block] @ columns).add_(barred[block])
        closeness[block] = correlations.sub_(correlations.amax(2, keepdim=True)).amax(1)
    return best(closeness.masked_fill_(~available, -torch.inf), count)


def best(scores: Tensor, count: int) -> Tensor:
    """Each row's `count` best columns, best first; -1 where only minus infinity is left."""
    values, columns = largest(scores, min(count, scores.shape[1]))
    return columns.masked_fill_(values == -torch.inf, -1)
