"""A published table of ratings. Unlike a shop's, it has a user and an item in every row."""

from collections.abc import Mapping
from pathlib import Path

import polars as pl

from winnowrec.data_lake.sources.formats import cells
from winnowrec.data_lake.sources.formats.columns import Columns
from winnowrec.data_lake.sources.formats.table_file import TableFile
from winnowrec.data_lake.sources.intake import Intake
from winnowrec.data_lake.sources.shop.headers import DUMP_HEADERS


def read_interactions(intake: Intake, path: Path, headers: Mapping[str, str]) -> pl.DataFrame:
    screen, ids = intake.screen(path), ("user_id", "item_id")
    usual = DUMP_HEADERS | {role: [header, role] for role, header in headers.items()}
    rows = pl.concat(map(intake.noting_text, TableFile(screen, Columns(usual, ids)).batches()))
    screen.require_filled(rows, *ids)
    return cells.parsed(screen, rows)
