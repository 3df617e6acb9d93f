"""Open a picture as people see it."""

from pathlib import Path

from PIL import Image, ImageOps

# Pillow hands some other formats to outside programs.
_FORMATS = ("JPEG", "PNG", "GIF", "WEBP", "BMP", "TIFF", "AVIF")


def upright(path: Path, side: int) -> Image.Image | None:
    """With transparency shown on white; None if it cannot be read. It may shrink towards `side`."""
    try:
        with Image.open(path, formats=_FORMATS) as picture:
            picture.draft(None, (side, side))
            turned = ImageOps.exif_transpose(picture).convert("RGBA")
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        return None
    return Image.alpha_composite(Image.new("RGBA", turned.size, "white"), turned).convert("RGB")
