"""JSON Lines in batches. A block is parsed whole, or line by line if that does not go cleanly."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.sources.intake import Screen

from .blocks import blocks, reading

Parse = Callable[[bytes], Any]

# Past this share there is no use in reading on: the file is of another kind.
HOPELESS_SHARE = 0.5


def parse_json(line: bytes) -> Any:
    return json.loads(line.decode(), parse_constant=lambda name: None, strict=False)


def record_in(line: bytes, parse: Parse = parse_json) -> dict[str, Any] | None:
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return record if isinstance(record := parse(line), dict) else None
    return None


def count_lines(block: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))


def json_batches(
    screen: Screen, schema: pl.Schema | None = None, parse: Parse = parse_json
) -> Iterator[tuple[pl.DataFrame, pl.Series]]:
    """Each batch and its rows' lines. A value that does not fit the schema is null."""
    line = 1
    for block in blocks(screen.path):
        if line == 1 and block.lstrip().startswith(b"["):
            raise InputError(
                f"{screen.path} is one JSON array. Save it with a record on each line."
            )
        count, rows = count_lines(block), None
        if parse is parse_json:
            with suppress(pl.exceptions.PolarsError):
                rows = _frame(block, schema)
        if rows is not None and len(rows) == count:
            screen.rows_seen += count
            yield rows, pl.int_range(line, line + count, eager=True)
        elif records := _records(screen, block, line, schema, parse):
            with reading(screen.path):
                rows = _frame("\n".join(records.values()).encode(errors="replace"), schema)
            yield rows, pl.Series(list(records))
        line += count
        screen.require_few_faults(HOPELESS_SHARE)


def _frame(block: bytes, schema: pl.Schema | None) -> pl.DataFrame:
    return pl.read_ndjson(
        block, schema=schema, infer_schema_length=None, ignore_errors=bool(schema)
    )


def _records(
    screen: Screen, block: bytes, first: int, schema: pl.Schema | None, parse: Parse
) -> dict[int, str]:
    """The sound lines, written again as strict JSON."""
    records, faults = {}, {}
    for number, line in enumerate(block.split(b"\n"), first):
        if (record := record_in(line, parse)) is not None:
            wanted = {key: record.get(key) for key in schema or record}
            records[number] = json.dumps(wanted, ensure_ascii=False, default=str)
        elif line.strip():
            faults[number] = "is not a whole record."
    screen.rows_seen += len(records) + len(faults)
    screen.reject(faults)
    return records
