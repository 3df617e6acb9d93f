"""Separated values in batches, all as text so that ids keep their leading zeros.

Polars reads blocks for as long as each line is one row. From a block where that fails, as with a
line break in a cell or a row that is too long, `csv` reads on and knows each row's line.
"""

import csv
import io
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice

import polars as pl

from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.sources.intake import Screen
from winnowrec.data_lake.sources.limits import LONGEST_LINE

from .blocks import blocks, reading
from .json_lines import count_lines

_BATCH_ROWS, _UNIT_SEPARATOR = 50_000, "\x1f"


def separated_batches(
    screen: Screen, separator: str, width: int, skipped: int, encoding: str | None = None
) -> Iterator[tuple[pl.DataFrame, pl.Series]]:
    """Each batch, with its columns named by their place, and its rows' lines."""
    schema, line = pl.Schema({str(place): pl.String() for place in range(width)}), skipped + 1
    remaining = _after(blocks(screen.path, encoding), skipped)
    if len(separator) > 1:  # neither reader takes such a one
        wide, separator = separator.encode(), _UNIT_SEPARATOR
        remaining = (block.replace(wide, separator.encode()) for block in remaining)
    for block in remaining:
        count, rows = count_lines(block), None
        if not block.count(b'"') % 2 and f'{separator} "'.encode() not in block:
            with suppress(pl.exceptions.PolarsError):
                rows = pl.read_csv(block, separator=separator, has_header=False, infer_schema=False)
        if rows is None or rows.shape != (count, width):
            records = _records(screen, chain([block], remaining), separator, width, line)
            with reading(screen.path):
                while batch := dict(islice(records, _BATCH_ROWS)):
                    rows = pl.DataFrame(list(batch.values()), schema, orient="row")
                    yield rows, pl.Series(list(batch))
            return
        screen.rows_seen += count
        rows.columns = schema.names()
        yield rows, pl.int_range(line, line + count, eager=True)
        line += count


def cells_in(line: str, separator: str) -> list[str]:
    if len(separator) > 1:
        line, separator = line.replace(separator, _UNIT_SEPARATOR), _UNIT_SEPARATOR
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _after(found: Iterator[bytes], skipped: int) -> Iterator[bytes]:
    yield from filter(None, [next(found, b"").split(b"\n", skipped)[-1]])
    yield from found


def _records(
    screen: Screen, found: Iterable[bytes], separator: str, width: int, first: int
) -> Iterator[tuple[int, list[str]]]:
    """A short row is filled up, since many programs leave the last empty cells out."""
    latest, faults = "", {}

    def lines() -> Iterator[str]:
        nonlocal latest
        for block in found:
            for text in io.StringIO(block.decode(), newline=""):
                yield (latest := text)

    csv.field_size_limit(LONGEST_LINE)
    reader = csv.reader(lines(), delimiter=separator, skipinitialspace=True, strict=True)
    while True:
        line = first + reader.line_num
        try:
            cells = next(reader)
        except StopIteration:
            break
        except csv.Error as error:
            if first + reader.line_num > line + 1:
                raise InputError(
                    f"{screen.path}, line {line}: a quotation mark is not closed, so the rows "
                    "after it cannot be told apart. Close or remove it."
                ) from error
            cells = cells_in(latest, separator)  # such as: "Best" toy
        screen.rows_seen += 1
        if any(cell.strip() for cell in cells[width:]):
            faults[line] = f"has {len(cells)} cells, and the header {width}."
        else:
            yield line, cells[:width] + [""] * (width - len(cells))
    screen.reject(faults)
