"""Whether one method's lead over another is more than chance."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray


def paired_p_value(first: NDArray[np.float64], second: NDArray[np.float64]) -> float:
    """Two-sided, of a t-test on each user's difference."""
    from scipy.stats import ttest_rel  # takes most of a second

    differences = first - second
    if np.ptp(differences) == 0:
        return 0.0 if len(differences) > 1 and differences[0] else 1.0
    return float(ttest_rel(first, second).pvalue)


def holm(p_values: Sequence[float]) -> list[float]:
    """Corrected so that the chance of any false finding among them all is at most the level."""
    order = np.argsort(p_values)
    scaled = np.asarray(p_values)[order] * np.arange(len(order), 0, -1)
    corrected: list[float] = np.maximum.accumulate(scaled).clip(max=1)[order.argsort()].tolist()
    return corrected
