"""Whether a file has the columns, the ids and the size of those that were accepted."""

import math
from collections.abc import Sequence
from pathlib import Path
from statistics import median

import polars as pl

from winnowrec.data_lake.records.stage_records import ParsedFile
from winnowrec.data_lake.sources.formats.blocks import kind_of
from winnowrec.data_lake.sources.formats.table_file import JSON_KINDS
from winnowrec.data_lake.sources.intake import MOST_REJECTED_SHARE

from .new_rows import known_share, unseen

LEAST_KEPT_SHARE = 0.9
"""Of the rows of the file that a new one replaces."""
_MOST_GROWTH, _EXPECTED_CELLS = 10, 10


def column_fault(new: ParsedFile, peers: Sequence[ParsedFile]) -> str | None:
    """A feed may mix kinds of file, so it need only be like one of `peers`."""
    lost = min((_lost_columns(new, peer) for peer in reversed(peers)), key=len, default=[])
    if not lost:
        return None
    unread = ", ".join(new.unread_columns)[:200]
    return f"It has lost the column {' and '.join(lost)}, which was in use." + (
        f" It has these, which are not read: {unread}." if unread else ""
    )


def _lost_columns(new: ParsedFile, peer: ParsedFile) -> list[str]:
    is_renamed = not set(new.unread_columns) <= set(peer.unread_columns)
    # JSON leaves empty cells out, so there a rare column can be absent by chance.
    chance = _EXPECTED_CELLS if kind_of(Path(new.file)) in JSON_KINDS else 0
    return [
        column
        for column, share in peer.filled.items()
        if (
            share >= 1 - MOST_REJECTED_SHARE and not new.filled[column]
            if column in new.filled
            else is_renamed or share * new.rows > chance
        )
    ]


def items_fault(new: pl.DataFrame, old: pl.DataFrame, newest_rows: pl.DataFrame) -> str | None:
    """An items file may change at will, as long as it still lists what sells."""
    sold, sold_before = (known_share(newest_rows, items["item_id"]) for items in (new, old))
    if sold and sold >= LEAST_KEPT_SHARE * sold_before:
        return None
    gone, arrived = old.join(new, "item_id", "anti"), new.join(old, "item_id", "anti")
    respelt = gone.join(arrived, "title", "semi")
    if 2 * len(gone) <= len(old) and len(respelt) <= (1 - LEAST_KEPT_SHARE) * len(old):
        return None
    cause = "Its ids may be spelt another way" if 2 * len(arrived) > len(gone) else "It may be cut"
    return (
        f"It has {len(new):,} rows, and lacks {len(gone):,} of the {len(old):,} ids of the file "
        f"before. It lists the items of {sold:.0%} of the newest rows, where that listed "
        f"{sold_before:.0%}. {cause}."
    )


def has_moved_on(new: pl.DataFrame, old: pl.DataFrame) -> bool:
    """As an export of the last n days does, which shrinks when a busy time has aged out."""
    if not new["timestamp"].count() or not old["timestamp"].count():
        return False
    still_due = old.filter(pl.col("timestamp") >= new["timestamp"].min())
    lost = len(unseen(still_due, new))
    has_newer = (new["timestamp"] > old["timestamp"].max()).any()
    return has_newer and lost <= (1 - LEAST_KEPT_SHARE) * len(still_due)


def volume_note(rows: int, recent: Sequence[int], least_share: float) -> str | None:
    """Worth a look, and no fault: a quiet Sunday is true data."""
    if not recent or not least_share:
        return None
    usual = median(recent)
    is_few = rows < least_share * usual and usual - rows > 3 * math.sqrt(usual)
    if is_few or rows > _MOST_GROWTH * usual + 100:
        return f"It has {rows:,} rows, where recent files had about {usual:,.0f}."
    return None
