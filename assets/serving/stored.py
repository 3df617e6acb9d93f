"""The served lists, read from their files with no model loaded."""

from dataclasses import dataclass
from typing import Self

import polars as pl

from winnowrec.assets.cache.context import RunContext
from winnowrec.data_lake.prepare.summaries import whole_histories
from winnowrec.data_lake.records.list_kinds import Kind
from winnowrec.data_lake.records.serving import CHAMPION, Serving
from winnowrec.data_lake.records.stage_records import ListsRecord
from winnowrec.data_lake.storage.current import Current
from winnowrec.data_lake.storage.store import Artifact

from .listing import holds_repeats
from .reasons import Reasons, likes_of_basket
from .sales import Sales


@dataclass(frozen=True)
class ServedLists:
    lists: Artifact
    champion: Artifact
    rows: Artifact
    items: Artifact

    @classmethod
    def up_to_date(cls, context: RunContext) -> Self | None:
        """None if there are none, or they are older than the rows, the items or the settings."""
        lake, lists = context.lake, Serving(context.lake, context.name).lists()
        if not lists:
            return None
        record, current = ListsRecord.of(lists), Current(lake, context.name).artifacts()
        places = {name: part.place for name, part in current.items()}
        if not record.inputs.items() <= places.items() or current["items"].damaged_files():
            return None
        champion = lake.get(CHAMPION, record.champion)
        if record.allow_repeats != holds_repeats(context, champion):
            return None
        return cls(lists, champion, current["interactions"], current["items"])

    def every(self, kind: Kind, k: int) -> pl.DataFrame | None:
        """None unless they have everyone's, and are long enough."""
        is_whole = kind.is_for_users or ListsRecord.of(self.lists).has_every_item
        table = self._table(kind, k) if is_whole else None
        return None if table is None else table.collect()

    def one(self, kind: Kind, owner: str, k: int) -> pl.DataFrame | None:
        """item_id, title, score and reason. None if there is no such list, or it is too short."""
        if (table := self._table(kind, k)) is None:
            return None
        if (found := table.filter(pl.col(kind.owner) == owner).collect()).is_empty():
            return None
        self.rows.require_undamaged()
        rows = whole_histories(self.rows)
        rows = rows.filter(user_id=owner) if kind.is_for_users else rows.clear()
        titles = dict(self.items.read("items", "item_id", "title").rows())
        reasons = Reasons(Sales(self.rows), rows.collect(), titles)
        item_ids = found["item_id"].to_list()
        if kind.is_for_users:
            likes = reasons.likes_of(owner)
            causes = self._causes(list(likes), item_ids)
        else:
            likes = likes_of_basket([owner])
            causes = {item: [owner] for item in item_ids if kind is Kind.TOGETHER}
        words = [reasons.of(kind, item, causes.get(item, []), likes) for item in item_ids]
        title = pl.Series([titles.get(item) for item in item_ids], dtype=pl.String)
        return found.with_columns(title=title, reason=pl.Series(words, dtype=pl.String))

    def _table(self, kind: Kind, k: int) -> pl.LazyFrame | None:
        if not self._is_sound(kind) or not self._is_sound(Kind.FOR_YOU):
            return None
        # Each kind has the same limit, so a list that is shorter than the longest is whole.
        longest = self.lists.read(Kind.FOR_YOU.table, "rank")["rank"].max()
        if not isinstance(longest, int) or k > longest:
            return None
        return self.lists.scan(kind.table).filter(pl.col("rank") <= k).drop("run_id")

    def _causes(self, likes: list[str], item_ids: list[str]) -> dict[str, list[str]]:
        """For each item, the likes that it is `similar` to, the nearest first."""
        if not self._is_sound(Kind.SIMILAR):
            return {}
        owner, item = pl.col(Kind.SIMILAR.owner), pl.col("item_id")
        # Popularity gives an item the same score beside every other, which explains nothing.
        is_constant = (pl.len() > 1) & (pl.max("score") == pl.min("score"))
        found = self.lists.scan(Kind.SIMILAR.table).filter(item.is_in(item_ids))
        found = found.filter(~is_constant.over(item), owner.is_in(likes))
        found = found.sort("score", owner, descending=True).group_by(item).agg(owner)
        return dict(found.collect().rows())

    def _is_sound(self, kind: Kind) -> bool:
        """Lists of an earlier version have only `for_you`."""
        return self.lists.has_table(kind.table) and not self.lists.only(kind.table).damaged_files()
