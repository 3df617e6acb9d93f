"""Lists as one CSV or Parquet file, on disk or in a bucket. It is replaced in one step."""

import io
from pathlib import Path

import polars as pl

from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.spreadsheets import as_text
from winnowrec.data_lake.storage.files import write_atomically

_CONNECT_SECONDS = 10


def to_path(rows: pl.DataFrame, path: Path) -> None:
    write_atomically(path, _content(rows, path.name))


def to_bucket(rows: pl.DataFrame, url: str) -> None:
    from s3fs import S3FileSystem

    limits = {"connect_timeout": _CONNECT_SECONDS, "retries": {"max_attempts": 0}}
    store = S3FileSystem(skip_instance_cache=True, config_kwargs=limits)
    bucket, _, key = url.partition("://")[2].partition("/")
    if not key:
        raise InputError("name a file in the bucket, as in s3://BUCKET/lists.csv.")
    try:
        store.pipe_file(f"{bucket}/{key}", _content(rows, key))
    except FileNotFoundError:
        raise InputError("there is no such bucket.") from None
    except PermissionError:
        raise InputError("access is refused. Check the AWS credentials and their rights.") from None


def _content(rows: pl.DataFrame, name: str) -> bytes:
    file = io.BytesIO()
    if name.lower().endswith(".csv"):
        rows.with_columns(as_text(pl.col(pl.String))).write_csv(file)
    else:
        rows.write_parquet(file)
    return file.getvalue()
