"""Find the wanted columns in a CSV, TSV, Parquet or JSON Lines file, however it was saved."""

import csv
import re
from collections.abc import Collection, Mapping, Sequence
from itertools import islice
from pathlib import Path

import polars as pl

from ..errors import InputError
from .raw import blank_as_null, open_text, read_json_lines, reading, require_filled

Spellings = Mapping[str, Sequence[str]]
"""For each wanted column, the headers that may stand for it, best first."""

_SEPARATORS = ",\t;|"
_HEADER_WITHIN_LINES = 50
_UNREAD = (".xlsx", ".xls", ".ods", ".zip", ".tar", ".bz2", ".xz", ".zst")


def read_table(path: Path, spellings: Spellings, required: Collection[str]) -> pl.DataFrame:
    """The columns found, under their wanted names, and `row`. Empty rows are passed over."""
    with reading(path):
        table, first_row = _read(path, spellings, required)
        found = _match(path, table.columns, spellings)
        if absent := [name for name in required if name not in found]:
            raise InputError(
                f"{path} has no column {spellings[absent[0]][0]!r}; it has "
                f"{', '.join(table.columns)[:300]}. Name the right one: --map {absent[0]}=COLUMN."
            )
        table = table.with_columns(blank_as_null(pl.col(pl.String)))
        rows = table.select(pl.col(header).alias(name) for name, header in found.items())
        empty = table.select(pl.all_horizontal(pl.all().is_null())).to_series()
        rows = rows.with_row_index("row", first_row).filter(~empty)
    require_filled(path, rows, *(name for name in required if name.endswith("id")))
    return rows


def _read(path: Path, spellings: Spellings, required: Collection[str]) -> tuple[pl.DataFrame, int]:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in _UNREAD:
        raise InputError(f"{path} is a {suffix} file. Save it as CSV, Parquet or JSON Lines.")
    if suffix in (".parquet", ".pq"):
        return pl.read_parquet(path, glob=False), 1
    if suffix in (".json", ".jsonl", ".ndjson"):
        return read_json_lines(path, infer_schema_length=None), 1
    with open_text(path) as file:
        lines = list(islice(file, _HEADER_WITHIN_LINES))
        line_end = "\r" if file.newlines == "\r" else "\n"
    if not any(line.strip() for line in lines):
        raise InputError(f"{path} is empty.")
    above, separator = _find_header(lines, spellings, required)
    # Everything is read as text, so that ids keep their leading zeros.
    table = pl.read_csv(
        path,
        separator=separator,
        eol_char=line_end,
        skip_lines=above,
        infer_schema=False,
        glob=False,
    )
    return table, above + 2


def _find_header(
    lines: list[str], spellings: Spellings, required: Collection[str]
) -> tuple[int, str]:
    """The lines above the header, and the separator: whichever show the most wanted columns."""
    known = {_plain(header) for headers in spellings.values() for header in headers}

    def merit(place: tuple[int, str]) -> tuple[bool, int, int]:
        above, separator = place
        cells = next(csv.reader([lines[above][:10_000]], delimiter=separator), [])
        plain = set(map(_plain, cells))
        complete = all(plain & set(map(_plain, spellings[name])) for name in required)
        return complete, len(known & plain), -above if known & plain else len(cells)

    return max(((above, s) for above in range(len(lines)) for s in _SEPARATORS), key=merit)


def _match(path: Path, headers: Sequence[str], spellings: Spellings) -> dict[str, str]:
    found = {}
    written = {header: header.split("_duplicated_")[0] for header in headers}  # Polars' suffix
    for name, candidates in spellings.items():
        for candidate in candidates:
            alike = [h for h in headers if written[h] == candidate]
            alike = alike or [h for h in headers if _plain(written[h]) == _plain(candidate)]
            if len(alike) > 1:
                raise InputError(f"{path} has {len(alike)} columns called {candidate!r}. Keep one.")
            if alike:
                found[name] = alike[0]
                break
    return found


def _plain(header: str) -> str:
    """`User ID`, `userId` and `user_id` are one name."""
    return re.sub(r"[\W_]", "", header).casefold()
