"""Images through a pretrained ResNet, pooled before its classifier."""

import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from PIL import ImageOps
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torchvision import models
from torchvision.transforms.v2 import functional as transforms

from winnowrec.models.errors import ModelError

from . import Vectors
from .decoding import upright

_SIDE, _CROP_SHARE = 224, 0.95
_IMAGENET_MEAN, _IMAGENET_DEVIATION = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
_BATCH = {"cpu": 16, "cuda": 128}
_UNLOADABLE = (OSError, KeyError, ValueError, RuntimeError, AttributeError, SafetensorError)


class Encoder:
    def __init__(self, folder: Path, device: torch.device, dtype: torch.dtype) -> None:
        self.device, self.dtype = device, dtype
        try:
            architecture = json.loads((folder / "config.json").read_bytes())["architecture"]
            with torch.device("meta"):
                network = models.get_model(architecture)
            network.load_state_dict(load_file(folder / "model.safetensors"), assign=True)
            self.width: int = network.fc.in_features
        except _UNLOADABLE as error:
            raise ModelError(
                f"{folder} is not a ResNet in timm's layout: model.safetensors, and a config.json "
                "whose `architecture` torchvision has. timm/resnet18.a1_in1k is one."
            ) from error
        network.fc = nn.Identity()
        self.network = network.eval().to(device, dtype, memory_format=torch.channels_last)

    @torch.inference_mode()
    def __call__(self, paths: Sequence[Path]) -> Vectors:
        """A zero row for an image that cannot be read."""
        vectors = np.zeros((len(paths), self.width), np.float32)
        size = _BATCH[self.device.type]
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            for start in range(0, len(paths), size):
                loaded = enumerate(pool.map(_pixels, paths[start : start + size]), start)
                if readable := {row: pixels for row, pixels in loaded if pixels is not None}:
                    vectors[list(readable)] = self._encode(torch.stack(list(readable.values())))
        return vectors

    def _encode(self, pixels: Tensor) -> Vectors:
        batch = pixels.to(self.device).permute(0, 3, 1, 2) / 255
        batch = transforms.normalize(batch, _IMAGENET_MEAN, _IMAGENET_DEVIATION)
        vectors: Vectors = self.network(batch.to(self.dtype)).float().cpu().numpy()
        return vectors


def _pixels(path: Path) -> Tensor | None:
    """The centre square, as height × width × RGB."""
    if not (flat := upright(path, 2 * _SIDE)):
        return None
    square = ImageOps.fit(flat, (_SIDE, _SIDE), bleed=(1 - _CROP_SHARE) / 2)
    return torch.from_numpy(np.array(square))
