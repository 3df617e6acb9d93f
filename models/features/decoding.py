"""Open an image as people see it."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

# Pillow hands some other formats to outside programs.
_FORMATS = ("JPEG", "PNG", "GIF", "WEBP", "BMP", "TIFF", "AVIF")
_MOST_PIXELS = 64_000_000


def upright(path: Path, side: int) -> Image.Image | None:
    """With transparency shown on white; None if it cannot be read. It may shrink towards `side`."""
    try:
        with Image.open(path, formats=_FORMATS) as image:
            image.draft(None, (side, side))
            if image.width * image.height > _MOST_PIXELS:
                return None
            turned = _in_eight_bits(ImageOps.exif_transpose(image)).convert("RGBA")
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        return None
    return Image.alpha_composite(Image.new("RGBA", turned.size, "white"), turned).convert("RGB")


def _in_eight_bits(image: Image.Image) -> Image.Image:
    """Pillow's own conversion of deeper greys clips them at 255."""
    if image.getbands() not in (("I",), ("F",)):
        return image
    levels = np.nan_to_num(np.asarray(image, np.float32), posinf=0).clip(0)
    # Only 16 bits say which level is white.
    whites = (65535,) if image.mode.startswith("I;16") else (1, 255, 65535, levels.max())
    white = next(level for level in whites if level >= levels.max())
    if "transparency" in image.info:
        levels[levels == image.info["transparency"]] = white
    return Image.fromarray((levels * (255 / white)).round().astype(np.uint8))
