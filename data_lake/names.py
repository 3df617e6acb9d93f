"""A dataset's name, which is also that of files in the lake."""

import re

from .errors import InputError

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")


def checked_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise InputError(f"{name!r} cannot name a dataset. Use up to 64 letters, digits, _ and -.")
    return name
