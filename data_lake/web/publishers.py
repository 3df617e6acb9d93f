"""Datasets by name, such as `amazon2014:Baby`, downloaded once into the lake."""

import re
from contextlib import suppress
from pathlib import Path

from ..errors import InputError, NotFoundError
from ..files import digest, discard_if_damaged
from ..store import Lake
from .download import download

_SNAP = "https://snap.stanford.edu/data/amazon/productGraph/categoryFiles"
_OF_2023 = "https://mcauleylab.ucsd.edu/public_datasets/data/amazon_2023"
# The base address and the path of each file.
_FILES = {
    "amazon2014": [(_SNAP, "reviews_{}_5.json.gz"), (_SNAP, "meta_{}.json.gz")],
    "amazon2018": [
        ("https://jmcauley.ucsd.edu/data/amazon_v2", "categoryFilesSmall/{}_5.json.gz"),
        (
            "https://datarepo.eng.ucsd.edu/mcauley_group/data/amazon_v2",
            "metaFiles2/meta_{}.json.gz",
        ),
    ],
    "amazon2023": [
        (_OF_2023, "raw/review_categories/{}.jsonl.gz"),
        (_OF_2023, "raw/meta_categories/meta_{}.jsonl.gz"),
    ],
}
_NAME = re.compile(r"amazon\w*:.*|yelp(:.*)?", re.IGNORECASE)


def is_published_name(text: str) -> bool:
    return bool(_NAME.fullmatch(text))


def downloaded(name: str, base_url: str | None, lake: Lake) -> Path:
    """The folder with its files. A mirror at `base_url` has the publisher's folders, or none."""
    release, _, category = name.partition(":")
    release, category = release.lower(), category.strip().replace(" ", "_")
    if release == "yelp":
        raise InputError(
            "Yelp's terms let only you download its data. Accept them at "
            "https://www.yelp.com/dataset, then add the archive:\n"
            "winnowrec add NAME Yelp-JSON.zip [--images Yelp-Photos.zip]"
        )
    if release not in _FILES or not re.fullmatch(r"[A-Za-z0-9_]+", category):
        raise InputError(
            f"{name!r} is no dataset. Write {', '.join(_FILES)} and a category, "
            "as in amazon2014:Baby."
        )
    label = f"{release}-{category}" + (f"-{digest(base_url)[:8]}" if base_url else "")
    with lake.lock(label):
        folder = lake.folder("downloads", label)
        for base, pattern in _FILES[release]:
            path = pattern.format(category)
            target, base = folder / Path(path).name, (base_url or base).rstrip("/")
            discard_if_damaged(target)
            if not target.exists():
                _from_first(
                    [f"{base}/{path}", *([f"{base}/{target.name}"] if base_url else [])], target
                )
    return folder


def _from_first(addresses: list[str], target: Path) -> None:
    for address in dict.fromkeys(addresses):
        with suppress(NotFoundError):
            return download(address, target)
    raise InputError(
        f"There is nothing at {addresses[0]}. Check the category's spelling and capitals; if the "
        "publisher has moved, give the new address as --base-url."
    )
