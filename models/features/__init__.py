"""One extractor a modality. Each gives a row for an item, and a zero row means missing."""

import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.float32]

REDUCED_FILE = "reduced.npy"
"""Where a modality's narrow form is kept, beside its full vectors."""
