"""The encoders on a dataset's own images and texts, beside a plain float32 loop of batches.

python benchmarks/encoders.py DATASET     # in the working folder
"""

import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file
from sentence_transformers import SentenceTransformer
from torchvision import models
from torchvision.transforms import v2

from winnowrec.assets.cache.context import RunContext
from winnowrec.assets.cache.settings import ImageSettings, TextSettings
from winnowrec.assets.ingest import ingestion
from winnowrec.assets.ingest.images import image_files
from winnowrec.data_lake.prepare.catalogue import item_texts
from winnowrec.models.device import fast_dtype
from winnowrec.models.features import image, text
from winnowrec.models.features.hub import encoder_folder

IMAGES, TEXTS, BATCH, CPU = 192, 640, 32, torch.device("cpu")

Encode = Callable[[Any], Any]


def plain_images(folder: Path) -> Encode:
    network = models.resnet50()
    network.load_state_dict(load_file(folder / "model.safetensors"))
    network.fc = torch.nn.Identity()
    scale = v2.Resize(236, v2.InterpolationMode.BICUBIC), v2.CenterCrop(224), v2.ToImage()
    shift = v2.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    prepare = v2.Compose([*scale, v2.ToDtype(torch.float32, scale=True), shift])
    return lambda paths: network.eval()(
        torch.stack([prepare(Image.open(path).convert("RGB")) for path in paths])
    )


@torch.no_grad()
def compare(name: str, inputs: Sequence[Any], plain: Encode, ours: Encode) -> None:
    def looped(part: Sequence[Any]) -> Any:
        return np.vstack([plain(part[n : n + BATCH]) for n in range(0, len(part), BATCH)])

    rates, found = [], []
    for encode in (looped, ours):
        encode(inputs[:BATCH])
        started = time.perf_counter()
        found.append(torch.from_numpy(encode(inputs)))
        rates.append(len(inputs) / (time.perf_counter() - started))
    cosines = torch.cosine_similarity(found[0], found[1])
    print(
        f"{name}: {rates[1]:.0f} a second against {rates[0]:.0f}, {rates[1] / rates[0]:.1f}×; "
        f"cosine {cosines.mean():.4f}, at least {cosines.min():.4f}"
    )


def main(dataset: str) -> None:
    context, dtype = RunContext(Path.cwd(), dataset), fast_dtype(CPU)
    print(f"This processor computes in {dtype}")
    paths = [listed[0] for listed in image_files(context).values()][:IMAGES]
    folder = encoder_folder(ImageSettings().image_encoder, context.folder)
    compare("pictures", paths, plain_images(folder), image.Encoder(folder, CPU, dtype))
    texts = (
        item_texts(ingestion.items(context).artifact.read("items"))
        .drop_nulls()
        .head(TEXTS)
        .to_list()
    )
    folder = encoder_folder(TextSettings().text_encoder, context.folder)
    plain = SentenceTransformer(str(folder), device="cpu").encode
    compare("texts", texts, plain, text.Encoder(folder, CPU, dtype))


if __name__ == "__main__":
    main(*sys.argv[1:])
