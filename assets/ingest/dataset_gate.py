"""Whether the dataset as a whole still holds what the champion learned from."""

from winnowrec.assets.cache.context import Chain
from winnowrec.assets.cache.settings import GateSettings
from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.gate.loss import Loss
from winnowrec.data_lake.records.serving import CHAMPION, Decision, State
from winnowrec.data_lake.storage.store import Artifact

from . import ingestion


def too_much_lost(chain: Chain, state: State, rows: Artifact) -> Loss | None:
    """What `rows` lack of the champion's, or of those that an operator has accepted since."""
    champion = chain.lake.find(CHAMPION, state.champions[-1]) if state.champions else None
    place = state.accepted_rows or (champion and champion.facts["inputs"]["interactions"])
    then = chain.lake.find(*place) if place else None
    if not then or then.damaged_files():
        return None
    columns = "user_id", "item_id", "timestamp"
    loss = Loss.between(*(part.read("interactions", *columns) for part in (then, rows)))
    return loss if loss.share > chain.settings("data_gate", GateSettings).most_lost_share else None


def require_little_lost(chain: Chain, state: State) -> None:
    if loss := too_much_lost(chain, state, ingestion.interactions(chain).artifact):
        raise InputError(
            f"Nothing is published, and the old lists go on serving: {chain.name} has lost {loss} "
            "since its champion was trained.\n"
            f"Bring them back, or if that is as you want it: winnowrec accept {chain.name}"
        )


def accept_loss(chain: Chain, state: State) -> Loss | None:
    """Any further loss is measured from the rows as they are now."""
    rows = ingestion.interactions(chain).artifact
    if loss := too_much_lost(chain, state, rows):
        state.accepted_rows, reason = (rows.stage, rows.key), f"It has lost {loss}."
        state.decisions.append(
            Decision(gate="operator", decision="accepted", subject=chain.name, reason=reason)
        )
        chain.log(f"{chain.name} has lost {loss}. The next retraining serves from what is left.")
    return loss
