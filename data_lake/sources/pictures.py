"""Which file is each item's picture."""

from pathlib import Path

import polars as pl

_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".gif", ".webp", ".bmp", ".tif", ".tiff", ".avif"})


def find_pictures(
    items: pl.DataFrame, folder: Path | None, items_file: Path | None
) -> dict[str, Path]:
    """By item id: the file that its `image` cell names, else `<item_id>.<ext>` in `folder`.

    A cell is a path within `folder` or the items file's folder, and cannot lead outside them.
    """
    files = sorted(folder.iterdir()) if folder else []
    by_id = {f.stem: f for f in files if f.suffix.lower() in _SUFFIXES and f.is_file()}
    roots = [root.resolve() for root in (folder, items_file and items_file.parent) if root]
    found = {}
    for item_id, cell in items.select("item_id", "image").iter_rows():
        if path := (cell and _named(cell, roots)) or by_id.get(item_id):
            found[item_id] = path
    return found


def _named(cell: str, roots: list[Path]) -> Path | None:
    for root in roots:
        try:
            path = (root / cell.replace("\\", "/")).resolve()
            if any(path.is_relative_to(allowed) for allowed in roots) and path.is_file():
                return path
        except (OSError, ValueError):  # too long, or otherwise no file name
            return None
    return None
