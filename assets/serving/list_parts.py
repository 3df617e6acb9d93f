"""A champion's tables of lists. Users are scored in parts, here or on Celery workers."""

import math
from collections.abc import Mapping
from io import BytesIO
from typing import Any

import polars as pl

from winnowrec.assets.cache.context import RunContext
from winnowrec.assets.cache.settings import ListSettings
from winnowrec.assets.cache.shared_work import Work, in_parts
from winnowrec.assets.training import recipe
from winnowrec.assets.training.loaded import Loaded
from winnowrec.data_lake.memory import release_unused
from winnowrec.data_lake.prepare.id_index import IdIndex
from winnowrec.data_lake.prepare.summaries import no_histories, whole_histories
from winnowrec.data_lake.records.list_kinds import Kind
from winnowrec.data_lake.records.runs import RunRecord
from winnowrec.data_lake.storage.files import digest
from winnowrec.data_lake.storage.store import Artifact

from .batch_lists import item_lists, user_lists, with_reasons
from .list_setup import holds_repeats, setup_of
from .offer import ListRequest
from .reasons import Reasons
from .shop_model import ShopModel
from .steady import Following
from .visitors import Customers

LISTING = "listing"
# Enough for each shortcut of ranking to pay, and few enough to take little memory.
_PART_USERS = 40_000


def list_tables(
    context: RunContext, run: Artifact, inputs: Mapping[str, Artifact], following: Following
) -> dict[Kind, pl.LazyFrame]:
    """They are held compressed, to save memory."""
    settings = context.settings("recommendations", ListSettings)
    k, run_id = settings.list_length, pl.lit(RunRecord.of(run).run_id)
    rows = following.to_score(whole_histories(inputs["interactions"]))
    users = rows.select(pl.col("user_id").unique().sort()).collect()
    context.log(f"Listing {k} items for each of {len(users):,} users")
    lister, parts = _Lister(context, run, inputs, following.depth(k)), _parts(users)

    def finished(reasons: Reasons, kind: Kind, lists: pl.DataFrame) -> bytes:
        explained = with_reasons(lister.shop, reasons, kind, lists.with_columns(run_id=run_id))
        explained.write_parquet(packed := BytesIO(), compression="lz4", statistics=False)
        return packed.getvalue()

    arguments = {
        "places": {name: part.place for name, part in {"run": run, **inputs}.items()},
        "depth": lister.depth,
        "setup": _shared_setup(context, run),
    }
    pieces = {kind: list[bytes]() for kind in Kind if kind.is_for_users}
    results = in_parts(context, parts, lister.scored, LISTING, arguments)
    for scored, part in zip(results, parts, strict=True):
        last, reasons = None, lister.reasons(part)
        for kind, found in pieces.items():
            lists = following.chosen(kind, scored.filter(kind=kind.value).drop("kind"), k)
            if last is None or not lists.equals(last):  # without repeats, `new` is `for_you`
                last, piece = lists, finished(reasons, kind, lists)
            found.append(piece)
        if len(parts) > 1:
            release_unused()
    tables = {
        kind: following.completed(kind, pl.concat(map(pl.scan_parquet, found)), run_id)
        for kind, found in pieces.items()
    }
    for kind in (kind for kind in Kind if not kind.is_for_users and lister.shop.ranks_baskets):
        lists = item_lists(lister.shop, ListRequest(k, kind=kind), settings.listed_items)
        tables[kind] = pl.scan_parquet(finished(reasons, kind, lists))
    return tables


def on_a_worker(context: RunContext, arguments: dict[str, Any]) -> Work | None:
    inputs = context.lake.get_all(arguments["places"])
    if _shared_setup(context, inputs["run"]) != arguments["setup"]:
        return None
    return _Lister(context, inputs["run"], inputs, arguments["depth"]).scored


def _shared_setup(context: RunContext, run: Artifact) -> str:
    return digest([setup_of(context), recipe.code(RunRecord.of(run).model)])


def _parts(users: pl.DataFrame) -> list[pl.DataFrame]:
    """Of equal sizes."""
    if users.is_empty():
        return [users]
    return list(users.iter_slices(math.ceil(len(users) / math.ceil(len(users) / _PART_USERS))))


class _Lister:
    """Holds the model, and the rows of only one part of the users."""

    def __init__(
        self, context: RunContext, run: Artifact, inputs: Mapping[str, Artifact], depth: int
    ) -> None:
        loaded, log = Loaded(context.lake, run, context.device), inputs["interactions"]
        self.depth, self._every, self._rows = depth, whole_histories(log), no_histories(log)
        name, repeats = loaded.record.model, holds_repeats(context, run)
        self.shop = shop = ShopModel(
            name, loaded.model, loaded.inputs, self._rows, log, inputs["items"], repeats
        )
        shop.offer = shop.offer.changed(None, context.dataset.rules)

    def scored(self, users: pl.DataFrame) -> pl.DataFrame:
        """Their lists of every kind, in one table."""
        self._turn_to(users)
        tables = user_lists(self.shop, ListRequest(self.depth))
        return pl.concat(one.with_columns(kind=pl.lit(kind.value)) for kind, one in tables.items())

    def reasons(self, users: pl.DataFrame) -> Reasons:
        self._turn_to(users)
        return Reasons(self.shop.customers.sales, self._rows, self.shop.offer.titles)

    def _turn_to(self, users: pl.DataFrame) -> None:
        ids, earlier = IdIndex(users["user_id"]), self.shop.customers
        if not earlier.index.ids.equals(ids.ids):
            self._rows = self._every.filter(ids.has("user_id")).collect()
            self.shop.customers = Customers(earlier.inputs, self._rows, earlier.sales)
