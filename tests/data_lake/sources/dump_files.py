"""Small files in the publishers' formats."""

import gzip
import json

from winnowrec.data_lake.sources.recognise import recognise
from winnowrec.data_lake.storage.store import Lake


def write(path, lines):
    """A record becomes JSON, and a string stays as it is."""
    text = "".join(f"{line if isinstance(line, str) else json.dumps(line)}\n" for line in lines)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(text.encode()) if path.suffix == ".gz" else text.encode())
    return path


def source(path, **options):
    return recognise(path, Lake(path.parent / f"{path.name} lake"), **options)


def reviews(users=12, items=10):
    """Amazon 2014's or 2018's, with every user on every item."""
    return [
        {"reviewerID": f"A{user}", "asin": f"B{item:09}", "overall": 5, "unixReviewTime": item}
        for user in range(users)
        for item in range(items)
    ]
