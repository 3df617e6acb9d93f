"""A DuckDB file that is only a cache is made again when it turns out to be damaged."""

from collections.abc import Callable

import duckdb

# The class of error is the same for a full disk or a held lock.
_SIGNS = ("corrupt", "not a valid duckdb", "could not read enough bytes", "serialization error")


def read_or_mend[Found](read: Callable[[], Found], mend: Callable[[], object]) -> Found:
    try:
        return read()
    except duckdb.Error as error:
        if not any(sign in str(error).lower() for sign in _SIGNS):
            raise
    mend()
    return read()
