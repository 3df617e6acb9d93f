"""What the publishers' dumps share: JSON Lines files that are known by their keys."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import polars as pl

from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.sources.formats import cells
from winnowrec.data_lake.sources.formats.blocks import first_lines, kind_of
from winnowrec.data_lake.sources.formats.json_lines import json_batches, record_in
from winnowrec.data_lake.sources.formats.table_file import JSON_KINDS
from winnowrec.data_lake.sources.intake import Intake, Screen
from winnowrec.data_lake.sources.raw import blank_as_null

_SAMPLED_LINES = 200


def keys_in(path: Path) -> set[str]:
    """Of its first records; none unless it is JSON Lines."""
    lines = first_lines(path, _SAMPLED_LINES) if kind_of(path) in JSON_KINDS else []
    return {key for line in lines for key in record_in(line) or ()}


def by_role(roles: Iterable[tuple[str | None, Path]]) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for role, path in roles:
        if role in found:
            raise InputError(
                f"Both {found[role]} and {path} hold {role}. Give each dataset a folder of its own."
            )
        if role:
            found[role] = path
    return found


def records(screen: Screen, *keys: str) -> Iterator[pl.DataFrame]:
    """As text. The keys are stated, since one may be absent from any number of the first rows."""
    for rows, lines in json_batches(screen, pl.Schema(dict.fromkeys(keys, pl.String()))):
        yield rows.with_columns(line=lines)


def reviews(
    intake: Intake, path: Path, keys: Mapping[str, str], texts: Sequence[str]
) -> Iterator[pl.DataFrame]:
    """`keys` has the file's name for each of our columns; `texts` are joined."""
    screen, columns = intake.screen(path), {name: pl.col(key) for name, key in keys.items()}
    intake.has_text |= bool(keys_in(path).intersection(texts))
    if intake.wants_text:
        columns["text"] = pl.concat_str(texts, separator=" ", ignore_nulls=True)
    parsed = [*keys.values(), *(texts if intake.wants_text else ())]
    for batch in records(screen, *parsed):
        rows = batch.select("line", **{name: blank_as_null(cell) for name, cell in columns.items()})
        screen.require_filled(rows, "user_id", "item_id")
        yield cells.parsed(screen, rows)


def sold_only(rows: pl.DataFrame, sold: pl.Series | None) -> pl.DataFrame:
    if sold is None:
        return rows
    return rows.join(sold.to_frame(), "item_id", "semi", maintain_order="left")
