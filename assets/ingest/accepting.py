"""An operator lets in what the gates have stopped: a file, or a loss of rows."""

from collections.abc import Sequence

from winnowrec.assets.cache.context import RunContext
from winnowrec.data_lake.clock import now
from winnowrec.data_lake.errors import InputError, unknown
from winnowrec.data_lake.records.serving import FeedFile, Serving, State

from . import ingestion
from .data_gate import DataGate
from .dataset_gate import accept_loss


def accept(context: RunContext, files: Sequence[str]) -> None:
    """With no file, it is the dataset's loss of rows or users that is accepted."""
    source = ingestion.gated_tables(context)
    with Serving(context.lake, context.name).editing() as state:

        def read() -> None:
            if source and state.champions:
                DataGate(context, source, state).vet()
                context.chosen_files = state.admitted_files()

        read()
        before = set(state.admitted)
        for file in files:
            _let_in(state, _set_aside_file(state, file))
        read()
        ingestion.items(context)  # a file that would stop every run stops this command instead
        # A file that replaces a larger one brings its loss with it.
        loss = accept_loss(context, state) if not files or before - set(state.admitted) else None
        if not files and not loss:
            raise InputError(
                f"{context.name} has lost nothing that needs accepting. To let in a file that is "
                "set aside, name it; `FROM drops` lists them."
            )


def adopt_files(context: RunContext) -> None:
    """After `add`: its files, and any loss that comes with them, are the operator's choice."""
    serving = Serving(context.lake, context.name)
    if not serving.state().champions:
        return
    with serving.editing() as state:
        ledger = {feed_file.identity: feed_file for feed_file in state.feed_files}
        for feed_file in ingestion.admitted_files(context):
            if not (known := ledger.get(feed_file.identity)):
                state.enter(feed_file)
                continue
            known.key = feed_file.key
            if known.fault:
                context.log(f"{known.file} is let in, though it was set aside: {known.fault}")
                _let_in(state, known)
        state.admit(ingestion.admitted_files(context))
        state.set_aside, state.as_of = [], now()
        accept_loss(context, state)


def _set_aside_file(state: State, file: str) -> FeedFile:
    aside = {feed_file.file: feed_file for feed_file in state.set_aside_files()}
    if not (names := [name for name in aside if f"/{file}".endswith(f"/{name}")]):
        raise unknown("set-aside file", file, aside, "`FROM drops` lists them.")
    return aside[max(names, key=len)]


def _let_in(state: State, feed_file: FeedFile) -> None:
    if not feed_file.key:
        raise InputError(f"{feed_file.file} cannot be read, so replace it. {feed_file.fault}")
    reason, feed_file.fault = f"In spite of this: {feed_file.fault}", None
    state.note("operator", "accepted", feed_file.file, reason)
