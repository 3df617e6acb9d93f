"""Whether the dataset as a whole still holds what the champion learned from."""

from collections.abc import Mapping

from winnowrec.assets.cache.context import RunContext
from winnowrec.assets.cache.settings import GateSettings
from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.gate.loss import Loss
from winnowrec.data_lake.records.runs import RunRecord
from winnowrec.data_lake.records.serving import CHAMPION, Serving, State
from winnowrec.data_lake.storage.store import Artifact

from . import ingestion


def too_much_lost(context: RunContext, state: State, rows: Artifact) -> Loss | None:
    """What `rows` lack of the champion's, or of those that an operator has accepted since."""
    if context.dataset.generated_users:  # another size or release makes another shop
        return None
    champion = context.lake.find(CHAMPION, state.champions[-1]) if state.champions else None
    place = state.accepted_rows or (champion and RunRecord.of(champion).inputs["interactions"])
    then = context.lake.find(*place) if place else None
    if not then or then.damaged_files():
        return None
    columns = "user_id", "item_id", "timestamp"
    loss = Loss.between(*(part.read("interactions", *columns) for part in (then, rows)))
    most = context.settings("data_gate", GateSettings).most_lost_share
    return loss if loss.share > most else None


def inputs_to_serve(context: RunContext, latest: Mapping[str, Artifact]) -> Mapping[str, Artifact]:
    """The latest rows and items, or the published ones while a loss of rows is not accepted."""
    serving = Serving(context.lake, context.name)
    published = serving.inputs()
    is_new = any(part.key != latest[name].key for name, part in published.items())
    is_refused = is_new and too_much_lost(context, serving.state(), latest["interactions"])
    return {**latest, **published} if is_refused else latest


def require_little_lost(context: RunContext, state: State) -> None:
    if loss := too_much_lost(context, state, ingestion.interactions(context).artifact):
        raise InputError(
            f"Nothing is published, and the old lists go on serving: {context.name} has lost "
            f"{loss} since its champion was trained.\n"
            f"Bring them back, or if that is as you want it: winnowrec accept {context.name}"
        )


def accept_loss(context: RunContext, state: State) -> Loss | None:
    """Any further loss is measured from the rows as they are now."""
    rows = ingestion.interactions(context).artifact
    if loss := too_much_lost(context, state, rows):
        state.accepted_rows, reason = (rows.stage, rows.key), f"It has lost {loss}."
        state.note("operator", "accepted", context.name, reason)
        context.log(f"{context.name} has lost {loss}. The next run serves from what is left.")
    return loss
