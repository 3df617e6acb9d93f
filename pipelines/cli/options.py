"""Arguments and options that several commands take."""

from collections.abc import Iterable
from typing import Annotated

from typer import Argument, Option

from winnowrec.data_lake.errors import InputError

from .output import Format

Name = Annotated[str, Argument(help="The dataset's name in datasets.toml.")]
FormatOption = Annotated[Format, Option("--format")]


def pairs(option: str, texts: Iterable[str]) -> dict[str, str]:
    for text in texts:
        if "=" not in text:
            raise InputError(f"{option} {text} has no '='. Write {option} NAME=VALUE.")
    return {key.strip(): value for key, _, value in (text.partition("=") for text in texts)}
