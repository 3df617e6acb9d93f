"""What is kept of one publication: its users' lists, and the rivals' from the very same rows.

The rivals are listed now, so that no file that comes later can reach them.
"""

import math
from datetime import datetime, timedelta
from pathlib import Path

import polars as pl

from winnowrec.assets.cache.context import RunContext
from winnowrec.data_lake.records.list_kinds import Kind
from winnowrec.data_lake.records.publications import ARCHIVE, Publication
from winnowrec.data_lake.records.serving import LISTS
from winnowrec.data_lake.records.stage_records import ListsRecord
from winnowrec.data_lake.storage.store import Artifact, Record

from .history import History
from .rivals import Rivals

CHAMPIONS_LISTS = "past_recommendations"
RIVALS = ("recent_bestsellers", "most_ordered")
_MOST_USERS = 50_000
# A file that is replaced may move its last orders by a time zone's width.
_TAIL = timedelta(days=1)


class ArchiveRecord(Record):
    rows_until: datetime | None


def kinds_of(publication: Publication) -> list[Kind]:
    """Without repeats, `for_you` is `new`."""
    return [Kind.FOR_YOU, Kind.NEW][: 1 + publication.allow_repeats]


def archived(context: RunContext, publication: Publication) -> Artifact | None:
    """None if the lake no longer has sound copies of the lists and what they were made from."""
    if not (lists := context.lake.find(LISTS, publication.lists)):
        return None
    inputs = ListsRecord.of(lists).inputs
    rows, items = (context.lake.find(*inputs[name]) for name in ("interactions", "items"))
    if not rows or not items or any(part.damaged_files() for part in (lists, rows, items)):
        return None

    def build(folder: Path) -> ArchiveRecord:
        tables = {
            kind: lists.scan(kind.table)
            for kind in kinds_of(publication)
            if lists.has_table(kind.table)
        }
        _kept(publication, tables).sink_parquet(folder / f"{CHAMPIONS_LISTS}.parquet")
        history = History(rows)
        if until := history.newest(publication.published_at):
            rivals = _rivals(history, lists, items)
            made = _rivals_lists(rivals, history, publication.allow_repeats)
            made.filter(pl.col("kind").is_in(list(tables))).write_parquet(folder / "rivals.parquet")
            users = [rivals.users.to_frame().with_columns(kind=pl.lit(k.value)) for k in tables]
            pl.concat(users).write_parquet(folder / "users.parquet")
            tail = history.sales.drop_nulls("user_id").filter(pl.col("timestamp") > until - _TAIL)
            tail.write_parquet(folder / "known.parquet")
        return ArchiveRecord(rows_until=until)

    key = [context.name, publication.number, publication.lists, publication.published_at]
    return context.cached(ARCHIVE, key, build).artifact


def _kept(publication: Publication, tables: dict[Kind, pl.LazyFrame]) -> pl.LazyFrame:
    def shown(kind: Kind, lists: pl.LazyFrame) -> pl.LazyFrame:
        return lists.select(
            pl.lit(publication.number).alias("publication"),
            pl.lit(kind.value).alias("kind"),
            *("run_id", "user_id", pl.col("rank").cast(pl.Int32), "item_id"),
            reason="reason" if "reason" in lists.collect_schema() else pl.lit(None, pl.String),
        )

    return pl.concat(shown(kind, lists) for kind, lists in tables.items())


def _rivals(history: History, lists: Artifact, items: Artifact) -> Rivals:
    """With the champion's users, stock and length of list."""
    served = lists.read(Kind.FOR_YOU.table, "user_id", "rank")
    users = served["user_id"].unique().sort()
    users = users.gather_every(math.ceil(len(users) / _MOST_USERS) or 1)
    ranked = items.read("offered", "item_id").join(history.bestsellers(), "item_id", "left")
    ranked = ranked.sort("rank", "item_id", nulls_last=True)
    return Rivals(users, ranked["item_id"], served["rank"].n_unique())


def _rivals_lists(rivals: Rivals, history: History, repeats: bool) -> pl.DataFrame:
    """They leave out what the champion must: dislikes, returns and, from `new`, what was had."""
    touched = history.pairs().filter(pl.col("user_id").is_in(rivals.users.implode()))
    bestsellers, most_ordered = RIVALS
    if repeats:
        not_new = touched.filter(~pl.col("is_weak"))
        disliked = not_new.filter(~pl.col("is_sale"))
        made = {
            (Kind.FOR_YOU, bestsellers): rivals.recent_bestsellers(disliked),
            (Kind.FOR_YOU, most_ordered): rivals.most_ordered(history.sales, disliked),
            (Kind.NEW, bestsellers): rivals.recent_bestsellers(not_new),
        }
    else:
        made = {(Kind.FOR_YOU, bestsellers): rivals.recent_bestsellers(touched)}
    return pl.concat(
        lists.with_columns(kind=pl.lit(kind.value), rival=pl.lit(rival))
        for (kind, rival), lists in made.items()
    )
