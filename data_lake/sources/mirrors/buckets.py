"""Files in S3, or in a store that speaks its protocol."""

import re
from functools import partial
from typing import Any

from s3fs import S3FileSystem

from winnowrec.data_lake.errors import InputError

from .listing import Listing, RemoteFile, Selection

_CONNECT_SECONDS = 10


def listing(url: str) -> Listing:
    # A daemon lives long, so nothing is remembered from one listing to the next.
    store = S3FileSystem(
        skip_instance_cache=True,
        use_listings_cache=False,
        config_kwargs={"connect_timeout": _CONNECT_SECONDS, "retries": {"max_attempts": 0}},
    )
    wanted = Selection.of(url.partition("://")[2])
    folder, start = wanted.folder.rstrip("/"), re.split(r"[*?[/]", wanted.pattern or "")[0]

    def remote_file(found: dict[str, Any]) -> RemoteFile:
        version = f"{found['ETag']} {found['size']}"
        fetch = partial(store.get_file, found["name"])
        return RemoteFile(lambda path: fetch(str(path)), version, found["LastModified"].timestamp())

    try:
        if folder == wanted.folder and (found := store.info(folder))["type"] == "file":
            return Listing({folder.rpartition("/")[2]: remote_file(found)}, is_one_file=True)
        under = store.find(folder, prefix=start, detail=True)
    except FileNotFoundError:
        raise InputError("there is no such bucket, folder or file.") from None
    except PermissionError:
        raise InputError("access is refused. Check the AWS credentials and their rights.") from None
    named = {
        key.removeprefix(f"{folder}/"): found
        for key, found in under.items()
        if found["type"] == "file" and not key.endswith("/")
    }
    return Listing({name: remote_file(one) for name, one in named.items() if wanted.takes(name)})
