"""Failures that a user can mend, shown without a traceback."""

import errno
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from traceback import format_exception
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError

_LEAST_FREE_BYTES = 64 << 10


class InputError(Exception):
    """The message names the cause and the remedy."""


class NotFoundError(InputError):
    """What was asked for by name or id is not there."""


class ConflictError(InputError):
    """The request rests on a state that has since changed."""


class UnavailableError(InputError):
    """It cannot be done just now, and may be tried again."""


class SetAsideError(InputError):
    """A result would not be of the dataset's files as they are."""


class UnclearDatesError(InputError):
    """A file's dates may be day first or month first. Another file may show which."""


@contextmanager
def naming_a_full_disk(folder: Path) -> Iterator[None]:
    """Each library has an error of its own for it, and some do not name the cause."""
    try:
        yield
    except Exception as error:
        is_named = os.strerror(errno.ENOSPC) in "".join(format_exception(error, limit=0))
        if not is_named and (isinstance(error, InputError) or not is_full(folder)):
            raise
        raise InputError(
            f"The disk that holds {folder} is full. Free some space, as `winnowrec gc` may, and "
            "give the command again; what was finished is kept."
        ) from error


def is_full(path: Path) -> bool:
    """Whether the disk is, that has or would have this path."""
    existing = next(one for one in (path, *path.absolute().parents) if one.exists())
    return shutil.disk_usage(existing).free < _LEAST_FREE_BYTES


def unknown(kind: str, name: str, known: Iterable[str], remedy: str = "") -> InputError:
    """An error for a name that is not among `known`, with the likeliest one if it is a typo."""
    names = sorted(set(known))
    close = get_close_matches(name, names, n=1)
    hint = f"Did you mean {close[0]!r}?" if close else f"Known: {', '.join(names) or 'none'}."
    return InputError(f"Unknown {kind} {name!r}. {hint} {remedy}".strip())


def describe(error: ValidationError) -> str:
    """The first problem, on one line."""
    first = error.errors()[0]
    message = first["msg"].removeprefix("Value error, ")
    return f"{first['loc'][0]} = {first['input']!r}: {message}." if first["loc"] else f"{message}."
