"""What is refused as too large. Each limit is far above what the published dumps need."""

from pathlib import Path

from winnowrec.data_lake.errors import InputError

LONGEST_LINE = 16 << 20
MOST_ARCHIVED_FILES = 1_000_000
LARGEST_IMAGE = 32 << 20
_MOST_EXPANSION, _FREE_EXPANSION = 200, 128 << 20


def require_expansion_within_limit(path: Path, size: int) -> None:
    """`size` bytes have come, or are said to come, out of `path`."""
    if size > _FREE_EXPANSION + _MOST_EXPANSION * path.stat().st_size:
        raise InputError(
            f"{path} expands to over {_MOST_EXPANSION} times its size, which real data does not. "
            "If it is sound, unpack it yourself and add what comes out."
        )
