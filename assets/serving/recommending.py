"""The lists of one command: read from the served ones where they can be, else from a model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import polars as pl

from winnowrec.assets.cache.context import RunContext
from winnowrec.assets.cache.settings import ListSettings
from winnowrec.assets.ingest.dataset_gate import inputs_to_serve
from winnowrec.data_lake.ids import separated
from winnowrec.data_lake.prepare.summaries import whole_histories
from winnowrec.data_lake.records.list_kinds import Kind
from winnowrec.data_lake.records.runs import RunRecord
from winnowrec.data_lake.records.serving import CHAMPION
from winnowrec.data_lake.storage.store import Artifact

from .listing import holds_repeats
from .stored import ServedLists

if TYPE_CHECKING:
    from winnowrec.assets.training.loaded import Loaded

    from .served_model import ServedModel

_COLUMNS = pl.Schema(
    {"item_id": pl.String(), "title": pl.String(), "score": pl.Float32(), "reason": pl.String()}
)


@dataclass(frozen=True)
class Recommendation:
    """What `recommend` gives.

    Attributes:
        items: rank, item_id, title, score and reason. All lists together have no reason, and start
            with user_id, or with for_item_id for the kinds together and similar.
        model: The model that ranked them.
        run_id: Its run.
        is_champion: Whether that is the one that serves.
    """

    items: pl.DataFrame
    model: str
    run_id: str
    is_champion: bool


def one_list(
    context: RunContext,
    kind: Kind,
    user_id: str | None,
    basket: Sequence[str],
    k: int,
    model: str | None,
) -> Recommendation:
    if user_id is None:
        kind.require_for_basket(1)  # its size is known only once commas are told from ids
        owner = basket[0] if len(basket) == 1 and not kind.is_for_users else None
    else:
        kind.require_for_user()
        owner = user_id
    stored = None if model or owner is None else ServedLists.up_to_date(context)
    if stored and (found := stored.one(kind, str(owner), k)) is not None:
        return _of(stored.champion, _ranked(found))
    from .offer import ListRequest

    def rows(loaded: "Loaded", log: Artifact) -> pl.DataFrame:
        return loaded.inputs.rows.clear() if user_id is None else loaded.rows_of(user_id)

    (run, served), request = _load(context, model, rows), ListRequest(k, kind=kind)
    if user_id is None:
        items = served.for_basket(separated(basket, served.offer.has_item), request)
    else:
        items = served.for_user(user_id, request)
    listed = [(one.item_id, one.title, one.score, one.reason) for one in items]
    return _of(run, _ranked(pl.DataFrame(listed, _COLUMNS, orient="row")))


def all_lists(context: RunContext, kind: Kind, k: int | None, model: str | None) -> Recommendation:
    """Every user's, or every item's. Without `k`, as long as the served ones."""
    k = k or context.settings("recommendations", ListSettings).list_length
    stored = None if model else ServedLists.up_to_date(context)
    if stored and (table := stored.every(kind, k)) is not None:
        run, titles = stored.champion, stored.items.read("items", "item_id", "title")
    else:

        def rows(loaded: "Loaded", log: Artifact) -> pl.DataFrame:
            every = whole_histories(log)
            return (every if kind.is_for_users else every.clear()).collect()

        run, served = _load(context, model, rows)
        table = served.user_lists(k)[kind] if kind.is_for_users else served.item_lists(kind, k)
        titles = served.offer.described
    titled = table.join(titles, "item_id", "left", maintain_order="left")
    return _of(run, titled.select(kind.owner, "rank", "item_id", "title", "score"))


def _load(
    context: RunContext, model: str | None, rows: Callable[["Loaded", Artifact], pl.DataFrame]
) -> tuple[Artifact, "ServedModel"]:
    from winnowrec.assets.training.loaded import Loaded, latest_run, serving_run

    from .served_model import ServedModel

    run = (latest_run if model else serving_run)(context.lake, context.name, model)
    loaded = Loaded(context.lake, run, context.device)
    inputs, repeats = inputs_to_serve(context, loaded.latest), holds_repeats(context, run)
    log = inputs["interactions"]
    return run, ServedModel(loaded, rows(loaded, log), log, inputs["items"], repeats)


def _ranked(items: pl.DataFrame) -> pl.DataFrame:
    return items.select(_COLUMNS.names()).with_row_index("rank", 1)


def _of(run: Artifact, items: pl.DataFrame) -> Recommendation:
    record = RunRecord.of(run)
    return Recommendation(items, record.model, record.run_id, run.stage == CHAMPION)
