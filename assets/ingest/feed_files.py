"""A dataset's own files, each parsed once."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from winnowrec.assets.cache.code_digest import code_digest
from winnowrec.assets.cache.context import NotStoredError, RunContext
from winnowrec.data_lake.errors import InputError, UnclearDatesError
from winnowrec.data_lake.records.serving import FEED_FILE, FeedFile
from winnowrec.data_lake.records.stage_records import ParsedFile
from winnowrec.data_lake.sources.formats.blocks import content_of, is_cut_off
from winnowrec.data_lake.sources.intake import Intake
from winnowrec.data_lake.sources.raw import Source
from winnowrec.data_lake.sources.recognise import only_file
from winnowrec.data_lake.sources.shop.tables import Reading, TablesSource
from winnowrec.data_lake.storage.store import Lake


class File(NamedTuple):
    role: str
    name: str
    content: str
    path: Path


def own_files(lake: Lake, source: TablesSource) -> Iterator[File]:
    """Each is hashed only at its turn, which may come after a long wait."""
    for role, named in source.tables.items():
        yield from (File(role, name, content_of(path, lake), path) for name, path in named.items())


def all_parsed(context: RunContext, source: Source) -> list[FeedFile]:
    """None for a dump. A file that cannot be read is an error."""
    if not isinstance(source, TablesSource):
        return []
    return [parsed(context, source, file) for file in own_files(context.lake, source)]


def shown_date_order(context: RunContext, source: Source) -> str | None:
    """Whether the files that leave no doubt put the day or the month first."""
    if not isinstance(source, TablesSource):
        return None
    shown: dict[str, str] = {}
    for file in own_files(context.lake, source):
        with suppress(UnclearDatesError):
            stored = context.lake.get(FEED_FILE, str(parsed(context, source, file).key))
            if order := ParsedFile.of(stored).date_order:
                shown[order] = file.name
    if len(shown) > 1:
        raise InputError(
            f"{shown['dmy']} has the day first and {shown['mdy']} the month. Mend one of them."
        )
    return next(iter(shown), None)


def parsed(context: RunContext, source: TablesSource, file: File) -> FeedFile:
    role, name, content, path = file

    def build(folder: Path) -> ParsedFile:
        intake, table = Intake(wants_text=True), only_file(path, context.lake)
        rows = source.parse(role, name, table, intake)
        faults, [screen] = source.forgotten.unquoted(intake.rejected()), intake.screens
        if content_of(path, context.lake) != content:
            raise InputError(f"{path} is still being written.")
        rows.write_parquet(folder / "rows.parquet", compression="lz4")
        faults.write_parquet(folder / "faults.parquet")
        for described in intake.described:
            described.write_parquet(folder / "described.parquet")
        last_bad_line = max([screen.last_without_item, *faults["line"].tail(1)])
        return ParsedFile(
            file=name,
            rows=len(rows),
            rows_seen=screen.rows_seen,
            has_text=intake.has_text,
            is_cut_off=last_bad_line > 0 and is_cut_off(table, last_bad_line),
            headers=screen.headers,
            has_header=screen.has_header,
            date_order=screen.date_order,
            unread_columns=screen.unread_columns,
            filled={c: rows[c].count() / max(len(rows), 1) for c in screen.headers if c in rows},
        )

    def key(how: Reading) -> list[object]:
        code = code_digest(__name__, TablesSource.__module__, only_file.__module__)
        return [role, name, content, how, list(source.files), source.forgotten, code]

    stored, order = None, source.reading.date_order
    with suppress(NotStoredError):  # `add` may have learned the order of dates from this very file
        unordered = source.reading.model_copy(update={"date_order": None})
        stored = context.looking().cached(FEED_FILE, key(unordered), build).artifact
    if not stored or (order and ParsedFile.of(stored).date_order not in (order, None)):
        stored = context.cached(FEED_FILE, key(source.reading), build).artifact
    return FeedFile(
        role=role, file=name, content=content, key=stored.key, rows=ParsedFile.of(stored).rows
    )
