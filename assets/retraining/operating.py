"""What an operator does by hand: accept a file or a loss, roll back, forget a person."""

from collections.abc import Sequence

from winnowrec.data_lake.clock import now
from winnowrec.data_lake.erasing import Erased, erase, knows
from winnowrec.data_lake.errors import InputError, NotFoundError, unknown
from winnowrec.data_lake.serving import CHAMPION, LISTS, Decision, Drop, Serving, State
from winnowrec.data_lake.sources.tables import TablesSource
from winnowrec.models.recommenders import registry

from ..stages import ingest
from ..stages.chain import Chain
from ..stages.data_gate import DataGate
from .dataset_gate import accept_loss, too_much_lost
from .publishing import listed


def accept(chain: Chain, files: Sequence[str]) -> None:
    """With no file, it is the dataset's loss of rows or users that is accepted."""
    source = ingest.source(chain)
    with Serving(chain.lake, chain.name).editing() as state:

        def read() -> None:
            if isinstance(source, TablesSource) and state.champions:
                DataGate(chain, source, state).vet()
                chain.chosen_files = state.admitted_drops()

        read()
        before = set(state.admitted)
        for file in files:
            _let_in(state, _set_aside_file(state, file))
        read()
        ingest.items(chain)  # a file that would stop every run stops this command instead
        # A file that replaces a larger one brings its loss with it.
        loss = accept_loss(chain, state) if not files or before - set(state.admitted) else None
        if not files and not loss:
            raise InputError(
                f"{chain.name} has lost nothing that needs accepting. To let in a file that is "
                "set aside, name it; the table drops lists them."
            )


def adopt_files(chain: Chain) -> None:
    """After `add`: its files, and any loss that comes with them, are the operator's choice."""
    serving = Serving(chain.lake, chain.name)
    if not serving.state().champions:
        return
    with serving.editing() as state:
        ledger = {drop.identity: drop for drop in state.drops}
        for drop in ingest.admitted_drops(chain):
            if not (known := ledger.get(drop.identity)):
                state.enter(drop)
                continue
            known.key = drop.key
            if known.fault:
                chain.log(f"{known.file} is let in, though it was set aside: {known.fault}")
                _let_in(state, known)
        state.admit(ingest.admitted_drops(chain))
        state.set_aside, state.as_of = [], now()
        accept_loss(chain, state)


def _set_aside_file(state: State, file: str) -> Drop:
    aside = {drop.file: drop for drop in state.set_aside_drops()}
    if not (names := [name for name in aside if f"/{file}".endswith(f"/{name}")]):
        raise unknown("set-aside file", file, aside, "The table drops lists them.")
    return aside[max(names, key=len)]


def _let_in(state: State, drop: Drop) -> None:
    if not drop.key:
        raise InputError(f"{drop.file} cannot be read, so it must be replaced. {drop.fault}")
    reason, drop.fault = f"In spite of this: {drop.fault}", None
    state.decisions.append(
        Decision(gate="operator", decision="accepted", subject=drop.file, reason=reason)
    )


def rollback(chain: Chain) -> str:
    """Returns the run that serves now. It reads none of the files, which may be at fault."""
    lake, serving = chain.lake, Serving(chain.lake, chain.name)
    # Before the wait for the lock: a champion that is published meanwhile goes too.
    champions = serving.state().champions
    with serving.editing() as state:
        if len(champions) < 2 or not state.lists:
            raise InputError(f"{chain.name} has no earlier champion to go back to.")
        restored, left = (lake.get(CHAMPION, key) for key in champions[-2:])
        state.champions, state.accepted_rows = champions[:-1], None
        places = lake.get(LISTS, state.lists).facts["inputs"]
        if too_much_lost(chain, state, lake.get(*places["interactions"])):
            places = {name: restored.facts["inputs"][name] for name in places}
        inputs = {name: lake.get(*place) for name, place in places.items()}
        state.lists = listed(chain, restored, inputs).artifact.key
        state.is_held, state.as_of, run_id = True, now(), str(restored.facts["run_id"])
        state.decisions.append(
            Decision(
                gate="operator",
                decision="rolled back",
                subject=restored.facts["model"],
                reason=f"From {left.facts['run_id']}. It holds until new rows pass the data gate.",
                run_id=run_id,
            )
        )
    return run_id


def forget(chain: Chain, user_id: str, force: bool) -> Erased:
    from winnowrec.models.recommenders.base import BasketRecommender

    def is_personal(model: str) -> bool:
        """A plug-in that is no longer installed may have had a vector for each user."""
        is_known = model in registry.registered()
        return not is_known or not issubclass(registry.model_type(model), BasketRecommender)

    with chain.lake.alone():
        if not force and not knows(chain.lake, chain.name, user_id):
            raise NotFoundError(
                f"The lake has nothing of the user {user_id[:60]!r} in {chain.name}, so nothing is "
                "erased. Check the id. To keep it out of files that are not read yet, add --force."
            )
        return erase(chain.lake, chain.name, user_id, is_personal)
