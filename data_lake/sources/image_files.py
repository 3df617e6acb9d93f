"""Which files are each item's images."""

from collections.abc import Callable, Collection, Mapping
from pathlib import Path

import polars as pl

_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".gif", ".webp", ".bmp", ".tif", ".tiff", ".avif"})

Fetch = Callable[[Collection[str]], Mapping[str, Path]]
"""The file of each URL that has one."""


def find_images(
    items: pl.DataFrame, folder: Path | None, items_file: Path | None, most: int, fetch: Fetch
) -> dict[str, list[Path]]:
    """By item id: the files that its `image` names, else `<item_id>.<ext>`, else its URLs'.

    A name is a path within `folder` or the items file's folder, and cannot lead outside them.
    """
    files = sorted(folder.iterdir()) if folder and folder.is_dir() else []
    by_id = {f.stem: [f] for f in files if f.suffix.lower() in _SUFFIXES}
    roots = [root.resolve() for root in (folder, items_file and items_file.parent) if root]
    found, urls = {}, {}
    cells = pl.concat_list("image").list.drop_nulls().list.head(most).fill_null([])
    for item_id, names in items.select("item_id", cells).iter_rows():
        named = [path for name in names if "://" not in name and (path := _named(name, roots))]
        if paths := named or [path for path in by_id.get(item_id, []) if path.is_file()]:
            found[item_id] = paths
        else:
            urls[item_id] = [name for name in names if "://" in name]
    fetched = fetch({url for listed in urls.values() for url in listed})
    for item_id, listed in urls.items():
        if paths := [fetched[url] for url in listed if url in fetched]:
            found[item_id] = paths
    return found


def _named(cell: str, roots: list[Path]) -> Path | None:
    for root in roots:
        try:
            path = (root / cell.replace("\\", "/")).resolve()
            if any(path.is_relative_to(allowed) for allowed in roots) and path.is_file():
                return path
        except OSError, ValueError:  # too long, or otherwise no file name
            return None
    return None
