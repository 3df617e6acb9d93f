"""From generated raw files to split tables, beside pandas' `read_json` of the same file.

python benchmarks/ingest.py [amazon:1000000 amazon:10000000 yelp:7000000]     # needs pandas
"""

import sys
import tarfile
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
import polars as pl
from measuring import measured
from xopen import xopen

from winnowrec.pipelines import api

BATCH, VOCABULARY, PHRASES, PANDAS_UP_TO = 100_000, 20_000, 50_000, 1_000_000
RANDOM = np.random.default_rng(0)


def names(count: int, length: int) -> pl.Series:
    letters = RANDOM.integers(ord("a"), ord("z") + 1, (count, length), np.uint8)
    return pl.Series(letters.view(f"S{length}").ravel()).cast(pl.String)


def skewed(among: pl.Series, count: int) -> pl.Series:
    return among.gather((len(among) * RANDOM.random(count) ** 2).astype(int))


def sentences() -> pl.Series:
    """Words by Zipf's law, so that the text compresses somewhat as English does."""
    ranks = (VOCABULARY ** RANDOM.random(PHRASES * 10)).astype(int) - 1
    words = names(VOCABULARY, 8).str.head(
        pl.Series(np.log1p(np.arange(VOCABULARY)).astype(int) // 2 + 2)
    )
    return words.gather(ranks).reshape((PHRASES, 10)).arr.join(" ")


def joined(among: pl.Series, rows: int, each: int, separator: str) -> pl.Series:
    return skewed(among, rows * each).reshape((rows, each)).arr.join(separator)


def write_lines(path: Path, rows: int, batch: Callable[[int], dict[str, Any]]) -> Path:
    with xopen(path, "wb", threads=0) as file:
        for start in range(0, rows, BATCH):
            file.write(pl.DataFrame(batch(start)).head(rows - start).write_ndjson().encode())
    return path


def amazon(folder: Path, reviews: int) -> Path:
    """A review is about 700 bytes, as in the published files."""
    users, items = names(reviews // 8, 14), names(reviews // 20, 10)
    phrases = sentences()
    return write_lines(
        folder / "reviews_Generated.json.gz",
        reviews,
        lambda start: {
            "reviewerID": skewed(users, BATCH),
            "asin": skewed(items, BATCH),
            "reviewerName": names(BATCH, 12),
            "helpful": RANDOM.integers(9, size=(BATCH, 2)),
            "reviewText": joined(phrases, BATCH, 10, ". "),
            "overall": RANDOM.integers(1, 6, BATCH).astype(float),
            "summary": joined(phrases, BATCH, 1, ""),
            "unixReviewTime": RANDOM.integers(12_000, 16_000, BATCH) * 86_400,
            "reviewTime": "01 1, 2014",
        },
    )


def yelp(folder: Path, reviews: int) -> Path:
    """In the published proportions: 7.0M reviews, 2.0M users with 50 friends, 150k businesses."""
    people, places = names(reviews * 2, 22), names(reviews // 47, 22)
    users, phrases = people.gather_every(7), sentences()

    def review(start: int) -> dict[str, Any]:
        times = pl.Series(RANDOM.integers(1_100_000_000, 1_600_000_000, BATCH) * 1000)
        return {
            "review_id": names(BATCH, 22),
            "user_id": skewed(users, BATCH),
            "business_id": skewed(places, BATCH),
            "stars": RANDOM.integers(1, 6, BATCH),
            "text": joined(phrases, BATCH, 12, ".\n"),
            "date": times.cast(pl.Datetime("ms")).dt.to_string("%F %T"),
        }

    def user(start: int) -> dict[str, Any]:
        ids = users.slice(start, BATCH)
        return {"user_id": ids, "friends": joined(people, len(ids), 50, ", ")}

    def business(start: int) -> dict[str, Any]:
        ids = places.slice(start, BATCH)
        return {"business_id": ids, "name": ids, "city": "Reno", "categories": "Food, Bars"}

    parts = [
        ("review", reviews, review),
        ("user", len(users), user),
        ("business", len(places), business),
    ]
    with (
        ZipFile(folder / "Yelp-JSON.zip", "w") as zipped,
        zipped.open("Yelp JSON/yelp_dataset.tar", "w", force_zip64=True) as inner,
        xopen(inner, "wb", format="gz", threads=0) as compressed,
        tarfile.open(fileobj=compressed, mode="w|") as tar,
    ):
        for name, rows, batch in parts:
            path = write_lines(folder / f"yelp_academic_dataset_{name}.json", rows, batch)
            tar.add(path, path.name)
            path.unlink()
    return folder / "Yelp-JSON.zip"


def ours(path: Path) -> int:
    return int(api.add("generated", path, folder=path.parent).summary["interactions"])


def with_pandas(path: Path) -> int:
    return len(sys.modules["pandas"].read_json(path, lines=True))


def main(*cases: str) -> None:
    for case in cases or ("amazon:1000000", "amazon:10000000", "yelp:7000000"):
        kind, _, count = case.partition(":")
        with tempfile.TemporaryDirectory() as folder:
            path = measured({"amazon": amazon, "yelp": yelp}[kind], Path(folder), int(count)).result
            found = measured(ours, path, imports=("winnowrec.assets.ingest.ingestion",))
            print(f"{case}, {path.stat().st_size >> 20:,} MB: {found}; {found.result:,} rows kept")
            if kind == "amazon" and int(count) <= PANDAS_UP_TO:
                peer = measured(with_pandas, path, imports=("pandas",))
                print(f"  pandas, reading alone: {peer}; {peer.seconds / found.seconds:.1f}×")


if __name__ == "__main__":
    main(*sys.argv[1:])
