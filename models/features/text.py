"""Item text through a sentence-transformers model."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from sentence_transformers import SentenceTransformer
from transformers.utils.logging import disable_progress_bar

from . import Vectors


class Encoder:
    def __init__(self, folder: Path, device: torch.device, dtype: torch.dtype) -> None:
        disable_progress_bar()
        self.model = SentenceTransformer(
            str(folder),
            device=str(device),
            local_files_only=True,
            model_kwargs={"dtype": dtype, "use_safetensors": True},
        )

    def __call__(self, texts: Sequence[str]) -> Vectors:
        return np.asarray(self.model.encode(list(texts), show_progress_bar=False), np.float32)
