"""Commands that use a trained model."""

import os
import sys
from typing import Annotated

from typer import Option, Typer

from winnowrec.data_lake.records.list_kinds import Kind

from .conversation import converse
from .options import FormatOption, Name
from .output import Format, show

app = Typer()


@app.command()
def recommend(
    name: Name,
    user: Annotated[str | None, Option(help="A user's id.")] = None,
    session: Annotated[str | None, Option(help="The id of a session with live events.")] = None,
    items: Annotated[
        list[str] | None, Option(help="A basket, oldest first, as ID,ID. Repeatable.")
    ] = None,
    rank: Annotated[
        list[str] | None, Option(help="Only put these items in order, as ID,ID. Repeatable.")
    ] = None,
    rules: Annotated[
        str | None, Option(help="""Rules as JSON, such as '{"at_most": {"brand": 2}}'.""")
    ] = None,
    every: Annotated[
        bool, Option("--all", help="Every user's list, or for together and similar every item's.")
    ] = False,
    kind: Annotated[
        Kind,
        Option(
            help="for_you: what comes next. new, again: only what the user has not had, or has. "
            "together: what completes a basket. similar: substitutes for one item."
        ),
    ] = Kind.FOR_YOU,
    k: Annotated[
        int | None, Option("-k", help="The length of a list: 10, or with --all list_length.")
    ] = None,
    model: Annotated[str | None, Option(help="Use its latest run, not the champion.")] = None,
    form: FormatOption = Format.TABLE,
) -> None:
    """Recommend items for a user, a basket, or everyone."""
    from winnowrec.pipelines import api

    listed = api.recommend(
        name,
        user=user,
        session=session,
        items=items or [],
        rank=rank or [],
        rules=rules,
        all=every,
        kind=kind,
        k=k,
        model=model,
    )
    whence = "the champion," if listed.is_champion else "the latest evaluated run of"
    print(f"From {whence} {listed.model} ({listed.run_id}).", file=sys.stderr)
    show(listed.items, form)


@app.command()
def search(
    name: Name,
    user: Annotated[str | None, Option(help="Start from this user's history.")] = None,
    query: Annotated[str, Option(help="Start from these words.")] = "",
    method: Annotated[str | None, Option(help="The best on validation unless given.")] = None,
) -> None:
    """Search in the terminal. Say what you like in each round, and get the next."""
    from winnowrec.pipelines import api

    converse(api.search(name, user=user, query=query, method=method))


@app.command()
def serve(
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free one.")] = 8000,
    host: Annotated[str, Option(help="Any other host needs $WINNOWREC_TOKEN.")] = "127.0.0.1",
    workers: Annotated[int, Option(min=1, max=64, help="How many processes answer.")] = 1,
    access_log: Annotated[bool, Option(help="Print a line of JSON for each request.")] = True,
) -> None:
    """Serve lists and pages over HTTP, and take live events."""
    from winnowrec.pipelines import api

    token = os.environ.get("WINNOWREC_TOKEN")
    api.serve(port, host=host, token=token, workers=workers, access_log=access_log)
