"""The lists of one command: read from the served ones where they can be, else from a model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import polars as pl

from winnowrec.assets.cache.context import RunContext
from winnowrec.assets.cache.settings import ListSettings
from winnowrec.assets.ingest.dataset_gate import inputs_to_serve
from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.ids import separated
from winnowrec.data_lake.live.store import LiveStore
from winnowrec.data_lake.prepare.summaries import no_histories, whole_histories
from winnowrec.data_lake.records.list_kinds import Kind
from winnowrec.data_lake.records.rules import Rules
from winnowrec.data_lake.records.runs import RunRecord
from winnowrec.data_lake.records.serving import CHAMPION
from winnowrec.data_lake.storage.store import Artifact

from .list_setup import holds_repeats
from .stored import ServedLists

if TYPE_CHECKING:
    from winnowrec.assets.training.loaded import Loaded

    from .served_model import ServedModel

_LENGTH = 10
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
    k: int | None,
    model: str | None,
    rules: Sequence[Rules],
    *,
    user_id: str | None,
    session_id: str | None,
    basket: Sequence[str],
    rank: Sequence[str],
) -> Recommendation:
    """`rank` are items to put in order."""
    if not basket:
        kind.require_for_user()
        owner = user_id
    else:  # its size is known only once commas are told from ids
        is_alone = len(basket) == 1 and user_id is None
        owner = basket[0] if is_alone and not kind.is_for_users else None
    is_plain = owner is not None and not (model or rules or rank or session_id)
    stored = ServedLists.up_to_date(context) if is_plain else None
    if stored and (found := stored.one(kind, str(owner), k or _LENGTH)) is not None:
        return _of(stored.champion, _ranked(found))
    from .answering import Asker, answer
    from .offer import ListRequest

    def rows(loaded: Loaded, log: Artifact) -> pl.DataFrame:
        person, live = user_id or session_id, LiveStore(context.lake, context.name)
        nobody = no_histories(log)
        try:
            return nobody if person is None else loaded.rows_of(person)
        except InputError:
            if not (session_id or basket or rank) and not live.recent_events(person, 0, None, 0):
                raise
            return nobody

    run, served = _load(context, model, rows)
    basket, rank = (separated(ids, served.offer.has_item) for ids in (basket, rank))
    request = ListRequest(k or _LENGTH, kind=kind, rules=rules)
    request = request.ranking(rank, k) if rank else request
    items = answer(served, Asker(user_id, session_id, basket), request).items
    listed = [(one.item_id, one.title, one.score, one.reason) for one in items]
    return _of(run, _ranked(pl.DataFrame(listed, _COLUMNS, orient="row")))


def all_lists(
    context: RunContext, kind: Kind, k: int | None, model: str | None, rules: Sequence[Rules]
) -> Recommendation:
    """Every user's, or every item's. Without `k`, as long as the served ones."""
    k = k or context.settings("recommendations", ListSettings).list_length
    stored = None if model or rules else ServedLists.up_to_date(context)
    if stored and (table := stored.every(kind, k)) is not None:
        run, titles = stored.champion, stored.items.read("items", "item_id", "title")
    else:
        from .batch_lists import item_lists, user_lists
        from .offer import ListRequest

        def rows(loaded: Loaded, log: Artifact) -> pl.DataFrame:
            return whole_histories(log).collect() if kind.is_for_users else no_histories(log)

        (run, served), request = _load(context, model, rows), ListRequest(k, kind=kind, rules=rules)
        table = (
            user_lists(served, request)[kind] if kind.is_for_users else item_lists(served, request)
        )
        titles = served.offer.described.select("item_id", "title")
    titled = table.join(titles, "item_id", "left", maintain_order="left")
    return _of(run, titled.select(kind.owner, "rank", "item_id", "title", "score"))


def _load(
    context: RunContext, model: str | None, rows: Callable[[Loaded, Artifact], pl.DataFrame]
) -> tuple[Artifact, ServedModel]:
    from winnowrec.assets.training.loaded import Loaded, latest_run, serving_run

    from .served_model import ServedModel

    run = (latest_run if model else serving_run)(context.lake, context.name, model)
    loaded = Loaded(context.lake, run, context.device)
    inputs, repeats = inputs_to_serve(context, loaded.latest), holds_repeats(context, run)
    log, dataset = inputs["interactions"], context.dataset
    served = ServedModel(loaded, rows(loaded, log), log, inputs["items"], repeats)
    served.customers.weigh(dataset.events)
    served.follow_stock()
    served.steer(dataset.rules)
    return run, served


def _ranked(items: pl.DataFrame) -> pl.DataFrame:
    return items.select(_COLUMNS.names()).with_row_index("rank", 1)


def _of(run: Artifact, items: pl.DataFrame) -> Recommendation:
    record = RunRecord.of(run)
    return Recommendation(items, record.model, record.run_id, run.stage == CHAMPION)
