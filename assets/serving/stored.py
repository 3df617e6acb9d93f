"""The served lists, read from their files with no model loaded."""

from dataclasses import dataclass
from typing import Self

import polars as pl

from winnowrec.assets.cache.context import RunContext
from winnowrec.data_lake.live.store import LiveStore, taken_by
from winnowrec.data_lake.records.list_files import rules_of
from winnowrec.data_lake.records.list_kinds import Kind
from winnowrec.data_lake.records.serving import CHAMPION, Serving
from winnowrec.data_lake.records.stage_records import ListsRecord
from winnowrec.data_lake.storage.current import Current
from winnowrec.data_lake.storage.store import Artifact

from .list_setup import holds_repeats


@dataclass(frozen=True)
class ServedLists:
    lists: Artifact
    champion: Artifact
    rows: Artifact
    items: Artifact
    live: LiveStore

    @classmethod
    def up_to_date(cls, context: RunContext) -> Self | None:
        """None if there are none, or they are older than the rows, items, settings or rules."""
        lake, lists = context.lake, Serving(context.lake, context.name).lists()
        if not lists:
            return None
        record, current = ListsRecord.of(lists), Current(lake, context.name).artifacts()
        places = {name: part.place for name, part in current.items()}
        if not record.inputs.items() <= places.items() or current["items"].damaged_files():
            return None
        champion, live = lake.get(CHAMPION, record.champion), LiveStore(lake, context.name)
        if (
            record.allow_repeats != holds_repeats(context, champion)
            or rules_of(lists) != context.dataset.rules
            or live.last_change() != taken_by(current["items"])
        ):
            return None
        return cls(lists, champion, current["interactions"], current["items"], live)

    def every(self, kind: Kind, k: int) -> pl.DataFrame | None:
        """None unless they have everyone's, and are long enough."""
        is_whole = kind.is_for_users or ListsRecord.of(self.lists).has_every_item
        table = self._table(kind, k) if is_whole else None
        return None if table is None else table.collect()

    def one(self, kind: Kind, owner: str, k: int) -> pl.DataFrame | None:
        """item_id, title, score and reason. None if there is no such list, or it is too short."""
        taken, table = taken_by(self.rows), self._table(kind, k)
        has_news = kind.is_for_users and self.live.recent_events(owner, taken, owner, taken)
        if table is None or has_news or "reason" not in table.collect_schema():
            return None
        if (found := table.filter(pl.col(kind.owner) == owner).collect()).is_empty():
            return None
        titles = self.items.read("items", "item_id", "title")
        return found.join(titles, "item_id", "left", maintain_order="left")

    def _table(self, kind: Kind, k: int) -> pl.LazyFrame | None:
        if not all(map(self._is_sound, {kind, Kind.FOR_YOU})):
            return None
        # Each kind has the same limit, so a list that is shorter than the longest is whole.
        longest = self.lists.read(Kind.FOR_YOU.table, "rank")["rank"].max()
        if not isinstance(longest, int) or k > longest:
            return None
        return self.lists.scan(kind.table).filter(pl.col("rank") <= k).drop("run_id")

    def _is_sound(self, kind: Kind) -> bool:
        """Lists of an earlier version have only `for_you`."""
        return self.lists.has_table(kind.table) and not self.lists.only(kind.table).damaged_files()
