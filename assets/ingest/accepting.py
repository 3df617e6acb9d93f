"""An operator lets in what the gates have stopped: a file, or a loss of rows."""

from collections.abc import Sequence

from winnowrec.assets.cache.context import Chain
from winnowrec.data_lake.clock import now
from winnowrec.data_lake.errors import InputError, unknown
from winnowrec.data_lake.records.serving import Decision, Drop, Serving, State
from winnowrec.data_lake.sources.tables import TablesSource

from . import ingestion
from .data_gate import DataGate
from .dataset_gate import accept_loss


def accept(chain: Chain, files: Sequence[str]) -> None:
    """With no file, it is the dataset's loss of rows or users that is accepted."""
    source = ingestion.source(chain)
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
        ingestion.items(chain)  # a file that would stop every run stops this command instead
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
        for drop in ingestion.admitted_drops(chain):
            if not (known := ledger.get(drop.identity)):
                state.enter(drop)
                continue
            known.key = drop.key
            if known.fault:
                chain.log(f"{known.file} is let in, though it was set aside: {known.fault}")
                _let_in(state, known)
        state.admit(ingestion.admitted_drops(chain))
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
