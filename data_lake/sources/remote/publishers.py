"""Datasets by name, such as `amazon2014:Baby`, downloaded once into the lake."""

import re
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path

from winnowrec.data_lake.errors import InputError, NotFoundError
from winnowrec.data_lake.storage.files import digest, discard_if_damaged
from winnowrec.data_lake.storage.store import Lake

from .amazon_categories import CATEGORIES
from .download import download

_MCAULEY_LAB = "https://mcauleylab.ucsd.edu/public_datasets/data"
# Each release's base URL, and the paths of its files.
_FILES = {
    "amazon2014": (
        "https://snap.stanford.edu/data/amazon/productGraph/categoryFiles",
        ["reviews_{}_5.json.gz", "meta_{}.json.gz"],
    ),
    "amazon2018": (
        f"{_MCAULEY_LAB}/amazon_v2",
        ["categoryFilesSmall/{}_5.json.gz", "metaFiles2/meta_{}.json.gz"],
    ),
    "amazon2023": (
        f"{_MCAULEY_LAB}/amazon_2023",
        ["raw/review_categories/{}.jsonl.gz", "raw/meta_categories/meta_{}.jsonl.gz"],
    ),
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
    if release not in _FILES:
        raise InputError(
            f"{name!r} is no dataset. Write {', '.join(_FILES)} and a category, "
            "as in amazon2014:Baby."
        )
    is_listed = category in CATEGORIES[release]
    if not (is_listed or (base_url and re.fullmatch(r"\w+", category, re.ASCII))):
        raise InputError(f"{name!r} is no dataset. {_suggestion(release, category)}")
    publisher, patterns = _FILES[release]
    base = (base_url or publisher).rstrip("/")
    label = f"{release}-{category}" + (f"-{digest(base_url)[:8]}" if base_url else "")
    with lake.lock(label):
        folder = lake.folder("downloads", label)
        for path in (pattern.format(category) for pattern in patterns):
            target = folder / Path(path).name
            urls = [f"{base}/{path}", *([f"{base}/{target.name}"] if base_url else [])]
            discard_if_damaged(target)
            if not (target.exists() or _from_first(urls, target)):
                remedy = "If the files have moved, give the new base URL as --base-url."
                raise InputError(
                    f"There is nothing at {urls[0]}. "
                    + (remedy if is_listed else _suggestion(release, category))
                )
    return folder


def _from_first(urls: list[str], target: Path) -> bool:
    """Whether any of them had the file."""
    for url in dict.fromkeys(urls):
        with suppress(NotFoundError):
            download(url, target)
            return True
    return False


def _suggestion(release: str, category: str) -> str:
    """Papers shorten the names, as in Sports, so one that holds the word comes first."""
    names = {name.lower(): name for name in sorted(CATEGORIES[release], key=str.lower)}
    typed = category.lower()
    holding = [name for name in names if typed and typed in name]
    nearest = get_close_matches(typed, holding, 1, 0) or get_close_matches(typed, names, 1)
    guess = f"Did you mean {release}:{names[nearest[0]]}? " if nearest else ""
    return f"{guess}The categories of {release} are {', '.join(names.values())}."
