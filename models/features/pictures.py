"""Open a picture as people see it."""

from pathlib import Path

from PIL import Image, ImageOps

# Pillow hands some other formats to outside programs.
_FORMATS = ("JPEG", "PNG", "GIF", "WEBP", "BMP", "TIFF", "AVIF")
_MOST_PIXELS = 64_000_000


def upright(path: Path, side: int) -> Image.Image | None:
    """With transparency shown on white; None if it cannot be read. It may shrink towards `side`."""
    try:
        with Image.open(path, formats=_FORMATS) as picture:
            picture.draft(None, (side, side))
            if picture.width * picture.height > _MOST_PIXELS:
                return None
            turned = ImageOps.exif_transpose(picture).convert("RGBA")
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        return None
    return Image.alpha_composite(Image.new("RGBA", turned.size, "white"), turned).convert("RGB")
