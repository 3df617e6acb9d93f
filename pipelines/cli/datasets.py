"""Commands for the working folder and its datasets."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from .options import Name, pairs
from .summaries import show_added

app = Typer()

_EXPORT = "export DAGSTER_CLI_ASSET_MATERIALIZE_MODULE_NAME=winnowrec.pipelines.definitions"


@app.command()
def init(directory: Path) -> None:
    """Make a working folder, with datasets.toml and Dagster's files."""
    from winnowrec.pipelines import api

    written = ", ".join(path.name for path in api.init(directory))
    print(f"Wrote {written or 'nothing new'} in {directory}. Next:")
    print(f"  cd {shlex.quote(str(directory))}\n  {_EXPORT}\n  winnowrec demo")


@app.command()
def add(
    name: Name,
    path: Annotated[
        str | None,
        Argument(help="Amazon, Yelp or MMRec files or an archive, or a name like amazon2014:Baby."),
    ] = None,
    interactions: Annotated[
        Path | None, Option(help="Your table, or a folder or quoted pattern of feed files.")
    ] = None,
    items: Annotated[Path | None, Option(help="Your table of items.")] = None,
    snapshot: Annotated[
        bool, Option("--snapshot", help="The newest file replaces the others.")
    ] = False,
    images: Annotated[Path | None, Option(help="A folder or archive of images.")] = None,
    columns: Annotated[
        list[str] | None,
        Option("--map", metavar="OURS=YOURS", help="Your name for a column. Repeatable."),
    ] = None,
    split: Annotated[
        str | None, Option(help="random, user-time, time, leave-last-out, cold-item or given.")
    ] = None,
    shares: Annotated[str | None, Option(help="Train, valid and test, such as 80,10,10.")] = None,
    core: Annotated[int | None, Option(help="The k of the k-core filter.")] = None,
    city: Annotated[list[str] | None, Option(help="Only this Yelp city. Repeatable.")] = None,
    category: Annotated[list[str] | None, Option(help="Only this category. Repeatable.")] = None,
    since: Annotated[str | None, Option(help="The first day kept, such as 2018-01-01.")] = None,
    until: Annotated[str | None, Option(help="The last day kept.")] = None,
    base_url: Annotated[
        str | None,
        Option(envvar="WINNOWREC_BASE_URL", help="The URL of a mirror to download from."),
    ] = None,
) -> None:
    """Check a dataset's files and list it in datasets.toml."""
    from winnowrec.pipelines import api

    added = api.add(
        name, path, interactions=interactions, items=items, images=images,
        columns=pairs("--map", columns or []), split=split, shares=shares, core=core,
        cities=city or [], categories=category or [], since=since, until=until, base_url=base_url,
        snapshot=snapshot,
    )  # fmt: skip
    show_added(name, added)


@app.command()
def export(name: Name, out: Annotated[Path, Argument(help="A new or empty folder.")]) -> None:
    """Write a dataset's split and features as an MMRec folder."""
    from winnowrec.pipelines import api

    print(f"Wrote {', '.join(path.name for path in api.export(name, out))} in {out}.")
