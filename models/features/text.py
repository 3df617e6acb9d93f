"""Item text through a sentence-transformers model."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from sentence_transformers import SentenceTransformer
from transformers.utils.logging import disable_progress_bar

from ..errors import ModelError
from . import Vectors


class Encoder:
    def __init__(self, folder: Path, device: torch.device, dtype: torch.dtype) -> None:
        disable_progress_bar()
        try:
            self.model = SentenceTransformer(
                str(folder),
                device=str(device),
                local_files_only=True,
                model_kwargs={"dtype": dtype, "use_safetensors": True},
            )
        except (OSError, ValueError, ImportError, SafetensorError) as error:
            raise ModelError(
                f"{folder} is not a sentence-transformers model that can be loaded: "
                f"{str(error).strip().splitlines()[0]} Set text_encoder to another."
            ) from error

    def __call__(self, texts: Sequence[str]) -> Vectors:
        return np.asarray(self.model.encode(list(texts), show_progress_bar=False), np.float32)
