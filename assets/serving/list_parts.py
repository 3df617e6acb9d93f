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
from winnowrec.data_lake.prepare.summaries import whole_histories
from winnowrec.data_lake.records.list_kinds import Kind
from winnowrec.data_lake.records.runs import RunRecord
from winnowrec.data_lake.storage.files import digest
from winnowrec.data_lake.storage.store import Artifact

from .batch_lists import item_lists, user_lists, with_reasons
from .list_setup import holds_repeats, setup_of
from .offer import ListRequest
from .served_model import ServedModel
from .steady import Following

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

    def finished(served: ServedModel, kind: Kind, lists: pl.DataFrame) -> bytes:
        explained = with_reasons(served, kind, lists.with_columns(run_id=run_id))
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
        last, served = None, lister.served_to(part)
        for kind, found in pieces.items():
            lists = following.chosen(kind, scored.filter(kind=kind.value).drop("kind"), k)
            if last is None or not lists.equals(last):  # without repeats, `new` is `for_you`
                last, piece = lists, finished(served, kind, lists)
            found.append(piece)
        release_unused()
    tables = {
        kind: following.completed(kind, pl.concat(map(pl.scan_parquet, found)), run_id)
        for kind, found in pieces.items()
    }
    for kind in (kind for kind in Kind if not kind.is_for_users and served.ranks_baskets):
        lists = item_lists(served, ListRequest(k, kind=kind), settings.listed_items)
        tables[kind] = pl.scan_parquet(finished(served, kind, lists))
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
        self.depth, self._rows = depth, whole_histories(log)
        nobody, repeats = self._rows.clear().collect(), holds_repeats(context, run)
        self._served = ServedModel(loaded, nobody, log, inputs["items"], repeats)
        self._served.steer(context.dataset.rules)

    def served_to(self, users: pl.DataFrame) -> ServedModel:
        ids = IdIndex(users["user_id"])
        if not self._served.customers.index.ids.equals(ids.ids):
            self._served = self._served.for_users(self._rows.filter(ids.has("user_id")).collect())
        return self._served

    def scored(self, users: pl.DataFrame) -> pl.DataFrame:
        """Their lists of every kind, in one table."""
        tables = user_lists(self.served_to(users), ListRequest(self.depth))
        return pl.concat(one.with_columns(kind=pl.lit(kind.value)) for kind, one in tables.items())
