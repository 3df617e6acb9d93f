"""A dataset's own files, each parsed once."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from winnowrec.assets.cache.code_digest import code_digest
from winnowrec.assets.cache.context import RunContext
from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.records.serving import FEED_FILE, FeedFile
from winnowrec.data_lake.records.stage_records import ParsedFile
from winnowrec.data_lake.sources.formats.blocks import content_of, is_cut_off
from winnowrec.data_lake.sources.intake import Intake
from winnowrec.data_lake.sources.raw import Source
from winnowrec.data_lake.sources.recognise import only_file
from winnowrec.data_lake.sources.tables import TablesSource


class File(NamedTuple):
    role: str
    name: str
    content: str
    path: Path


def own_files(source: TablesSource) -> Iterator[File]:
    """Each is hashed only at its turn, which may come after a long wait."""
    for role, named in source.tables.items():
        yield from (File(role, name, content_of(path), path) for name, path in named.items())


def all_parsed(context: RunContext, source: Source) -> list[FeedFile]:
    """None for a dump. A file that cannot be read is an error."""
    if not isinstance(source, TablesSource):
        return []
    return [parsed(context, source, file) for file in own_files(source)]


def parsed(context: RunContext, source: TablesSource, file: File) -> FeedFile:
    role, name, content, path = file

    def build(folder: Path) -> ParsedFile:
        intake, table = Intake(wants_text=True), only_file(path, context.lake)
        rows = source.parse(role, table, intake)
        faults, [screen] = source.forgotten.unquoted(intake.rejected()), intake.screens
        if content_of(path) != content:
            raise InputError(f"{path} is still being written.")
        rows.write_parquet(folder / "rows.parquet", compression="lz4")
        faults.write_parquet(folder / "faults.parquet")
        ends_badly = len(faults) > 0 and is_cut_off(table, faults["line"][-1])
        return ParsedFile(
            file=name,
            rows=len(rows),
            rows_seen=screen.rows_seen,
            has_text=intake.has_text,
            is_cut_off=ends_badly,
            item_header=screen.item_header,
            unread_columns=screen.unread_columns,
            filled={c: rows[c].count() / max(len(rows), 1) for c in screen.read_columns},
        )

    code = code_digest(__name__, TablesSource.__module__, only_file.__module__)
    key = [role, name, content, source.columns, source.forgotten, code]
    stored = context.cached(FEED_FILE, key, build).artifact
    return FeedFile(
        role=role, file=name, content=content, key=stored.key, rows=ParsedFile.of(stored).rows
    )
