"""What an operator does by hand: accept a drop, roll back, forget a person."""

from collections.abc import Sequence

from winnowrec.data_lake import runs
from winnowrec.data_lake.erasing import Erased, erase
from winnowrec.data_lake.errors import InputError, unknown
from winnowrec.data_lake.serving import CHAMPION, LISTS, Decision, Serving
from winnowrec.models.recommenders import registry

from ..stages.chain import Chain
from .publishing import listed


def accept(chain: Chain, files: Sequence[str]) -> None:
    with Serving(chain.lake, chain.name).editing() as state:
        aside = {drop.file: drop for drop in state.drops}
        aside = {name: drop for name, drop in aside.items() if drop.fault}
        for file in files:
            name = next((name for name in aside if f"/{file}".endswith(f"/{name}")), None)
            if not name:
                raise unknown("set-aside file", file, aside, "The table drops lists them.")
            if not (drop := aside[name]).key:
                raise InputError(f"{name} cannot be read, so it must be replaced. {drop.fault}")
            reason, drop.fault = f"In spite of this: {drop.fault}", None
            state.decisions.append(
                Decision(gate="operator", decision="accepted", subject=name, reason=reason)
            )


def rollback(chain: Chain) -> str:
    """Returns the run that serves now. It reads none of the files, which may be at fault."""
    with Serving(chain.lake, chain.name).editing() as state:
        if len(state.champions) < 2 or not state.lists:
            raise InputError(f"{chain.name} has no earlier champion to go back to.")
        left, restored = (chain.lake.get(CHAMPION, key).facts for key in state.champions[:-3:-1])
        inputs = chain.lake.get(LISTS, state.lists).facts["inputs"]
        state.champions.pop()
        listed(chain, state, {name: chain.lake.get(*place) for name, place in inputs.items()})
        state.is_held, run_id = True, str(restored["run_id"])
        reason = f"From {left['run_id']}. It holds until new rows pass the data gate."
        state.decisions.append(
            Decision(
                gate="operator",
                decision="rolled back",
                subject=restored["model"],
                reason=reason,
                run_id=run_id,
            )
        )
    return run_id


def forget(chain: Chain, user_id: str) -> Erased:
    """A model with a vector for each user loses its weights, since one of them is this person's."""
    from winnowrec.models.recommenders.base import BasketRecommender

    from ..stages.fitting import WEIGHTS

    lake = chain.lake
    with lake.alone():
        erased = erase(lake, chain.name, user_id)
        for run in (*lake.artifacts(runs.STAGE), *lake.artifacts(CHAMPION)):
            model, rows = run.facts["model"], lake.find(*run.facts["inputs"]["interactions"])
            if run.facts["dataset"] == chain.name and model in registry.registered():
                is_personal = not issubclass(registry.model_type(model), BasketRecommender)
                if is_personal and erased.rows and not (rows and rows.is_whole()):
                    (run.folder / WEIGHTS).unlink(missing_ok=True)
    return erased
