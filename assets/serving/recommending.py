"""One list for one command: read from the served ones where it can be, else from a model."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from winnowrec.assets.cache.context import RunContext
from winnowrec.assets.ingest.dataset_gate import items_to_offer
from winnowrec.data_lake.ids import separated
from winnowrec.data_lake.records.runs import RunRecord
from winnowrec.data_lake.records.serving import CHAMPION, Serving
from winnowrec.data_lake.records.stage_records import ListsRecord
from winnowrec.data_lake.storage.current import Current
from winnowrec.data_lake.storage.store import Artifact

from .listing import holds_repeats

_COLUMNS = pl.Schema({"item_id": pl.String(), "title": pl.String(), "score": pl.Float32()})


@dataclass(frozen=True)
class Recommendation:
    items: pl.DataFrame
    """rank, item_id, title, score."""
    model: str
    run_id: str
    is_champion: bool


def recommend(
    context: RunContext, user_id: str | None, basket: Sequence[str], k: int, model: str | None
) -> Recommendation:
    if user_id is not None and not model and (stored := _stored_list(context, user_id, k)):
        return stored
    from winnowrec.assets.training.loaded import Loaded, latest_run, serving_run

    from .served_model import ListRequest, ServedModel

    run = (latest_run if model else serving_run)(context.lake, context.name, model)
    loaded, request = Loaded(context.lake, run, context.device), ListRequest(k)
    rows = loaded.inputs.rows.clear() if user_id is None else loaded.rows_of(user_id)
    latest = loaded.latest
    served = ServedModel(
        loaded,
        rows,
        latest["interactions"],
        items_to_offer(context, latest),
        holds_repeats(context, run),
    )
    basket = separated(basket, served.has_item)
    found = (
        served.for_basket(basket, request) if user_id is None else served.for_user(user_id, request)
    )
    listed = [(one.item_id, one.title, one.score) for one in found]
    return _of(run, pl.DataFrame(listed, _COLUMNS, orient="row"))


def _stored_list(context: RunContext, user_id: str, k: int) -> Recommendation | None:
    """None if the served list is too short, damaged, or older than the rows or the items."""
    lake, lists = context.lake, Serving(context.lake, context.name).lists()
    if not lists:
        return None
    record = ListsRecord.of(lists)
    if record.allow_repeats != holds_repeats(context, lake.get(CHAMPION, record.champion)):
        return None
    current = Current(lake, context.name).artifacts()
    if not record.inputs.items() <= {name: part.place for name, part in current.items()}.items():
        return None
    titles = current["items"]
    if lists.only("recommendations").damaged_files() or titles.damaged_files():
        return None
    mine = lists.scan("recommendations").filter(user_id=user_id).head(k)
    titled = mine.join(titles.scan("items"), "item_id", "left", maintain_order="left")
    items = titled.select(_COLUMNS.names()).collect()
    return _of(lake.get(CHAMPION, record.champion), items) if len(items) == k else None


def _of(run: Artifact, items: pl.DataFrame) -> Recommendation:
    record, ranked = RunRecord.of(run), items.with_row_index("rank", 1)
    return Recommendation(ranked, record.model, record.run_id, run.stage == CHAMPION)
