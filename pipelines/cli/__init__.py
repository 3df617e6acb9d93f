"""The `winnowrec` command: arguments in, tables and short messages out.

Each command imports what it needs, so that `--help` and `sql` start at once.
"""

import logging
import os
import shlex
import sys
from collections.abc import Iterable
from io import TextIOWrapper
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer, confirm

from winnowrec.data_lake.errors import InputError
from winnowrec.models.errors import ModelError
from winnowrec.pipelines.start_up import tune_process

from .output import Format, printable, show

if TYPE_CHECKING:
    import polars as pl

app = Typer(
    help="From raw ratings, text and images to trained recommenders.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Name = Annotated[str, Argument(help="The dataset's name in datasets.toml.")]
FormatOption = Annotated[Format, Option("--format")]

_EXPORT = "export DAGSTER_CLI_ASSET_MATERIALIZE_MODULE_NAME=winnowrec.pipelines.definitions"


@app.command()
def init(directory: Path) -> None:
    """Make a working folder: datasets.toml, workspace.yaml and dagster.yaml."""
    from winnowrec.pipelines import api

    written = api.init(directory)
    print(
        f"Wrote {', '.join(path.name for path in written) or 'nothing new'} in {directory}. Next:"
    )
    print(f"  cd {shlex.quote(str(directory))}\n  {_EXPORT}\n  winnowrec demo")


@app.command()
def demo() -> None:
    """Run the whole chain on a generated shop."""
    from winnowrec.data_lake.records.datasets import DEMO
    from winnowrec.pipelines import api

    from . import summaries

    summaries.show_run(api.demo())
    [user] = api.sql(f"SELECT min(user_id) FROM interactions WHERE dataset = '{DEMO}'").row(0)
    summaries.show_demo_list(user, api.recommend(DEMO, user=user))


@app.command()
def add(
    name: Name,
    path: Annotated[
        str | None,
        Argument(help="Amazon, Yelp or MMRec files or an archive, or a name like amazon2014:Baby."),
    ] = None,
    interactions: Annotated[
        Path | None, Option(help="Your own table, or a folder or quoted pattern of them.")
    ] = None,
    items: Annotated[Path | None, Option(help="Your own table of items.")] = None,
    snapshot: Annotated[
        bool, Option("--snapshot", help="The last file replaces the others.")
    ] = False,
    images: Annotated[Path | None, Option(help="A folder or archive of images.")] = None,
    columns: Annotated[
        list[str] | None,
        Option("--map", metavar="OURS=YOURS", help="Your name for a column. Repeats."),
    ] = None,
    split: Annotated[
        str | None, Option(help="random, user-time, time, leave-last-out, cold-item or given.")
    ] = None,
    shares: Annotated[str | None, Option(help="Train, valid and test, such as 80,10,10.")] = None,
    core: Annotated[int | None, Option(help="Keep users and items with this many rows.")] = None,
    city: Annotated[list[str] | None, Option(help="Only this Yelp city. Repeats.")] = None,
    category: Annotated[list[str] | None, Option(help="Only this category. Repeats.")] = None,
    since: Annotated[str | None, Option(help="The first day kept, such as 2018-01-01.")] = None,
    until: Annotated[str | None, Option(help="The last day kept.")] = None,
    base_url: Annotated[
        str | None, Option(envvar="WINNOWREC_BASE_URL", help="A mirror to download a name from.")
    ] = None,
) -> None:
    """Check a dataset's files and list it in datasets.toml."""
    from winnowrec.pipelines import api

    from . import summaries

    added = api.add(
        name, path, interactions=interactions, items=items, images=images,
        columns=_pairs("--map", columns or []), split=split, shares=shares, core=core,
        cities=city or [], categories=category or [], since=since, until=until, base_url=base_url,
        snapshot=snapshot,
    )  # fmt: skip
    summaries.show_added(name, added)


@app.command()
def export(name: Name, out: Annotated[Path, Argument(help="A new or empty folder.")]) -> None:
    """Write a dataset's split and features as an MMRec folder."""
    from winnowrec.pipelines import api

    print(f"Wrote {', '.join(path.name for path in api.export(name, out))} in {out}.")


@app.command()
def run(
    name: Name,
    model: Annotated[list[str] | None, Option(help="Train only this model. Repeats.")] = None,
    seed: Annotated[list[int] | None, Option(help="0 unless given. Repeats.")] = None,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="For this run alone. Repeats.")
    ] = None,
    preset: Annotated[str | None, Option(help="A named set of settings.")] = None,
    select: Annotated[
        list[str] | None,
        Option(help="Build only up to this asset, or run this experiment. Repeats."),
    ] = None,
) -> None:
    """Materialize a dataset's assets; what is already in the lake is not computed again."""
    from winnowrec.pipelines import api

    from . import summaries

    overrides = _pairs("--set", settings or [])
    summaries.show_run(
        api.run(
            name, models=model or [], seeds=seed or None, settings=overrides, preset=preset,
            select=select or [],
        )
    )  # fmt: skip


@app.command()
def sql(query: str, form: FormatOption = Format.TABLE) -> None:
    """Query the results. SHOW TABLES lists what there is."""
    from winnowrec.data_lake.sql import catalog
    from winnowrec.data_lake.storage.store import Lake

    if not (lake := Lake.of(Path())).exists():
        print(f"There is no lake at {lake.root}, so every table is empty.", file=sys.stderr)
    show(catalog.query(lake, query), form)


@app.command()
def recommend(
    name: Name,
    user: Annotated[str | None, Option(help="A user's id.")] = None,
    items: Annotated[str | None, Option(help="A basket, oldest first, as ID,ID.")] = None,
    k: Annotated[int, Option("-k", help="The length of the list.")] = 10,
    model: Annotated[str | None, Option(help="Its latest evaluated run, not the champion.")] = None,
    form: FormatOption = Format.TABLE,
) -> None:
    """List items for a user or a basket, without any that it already holds."""
    from winnowrec.pipelines import api

    basket = [item.strip() for item in (items or "").split(",") if item.strip()]
    listed = api.recommend(name, user=user, items=basket, k=k, model=model)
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
    """Search in the terminal: say what you like in each round, and get the next."""
    from winnowrec.pipelines import api

    from .conversation import converse

    converse(api.search(name, user=user, query=query, method=method))


@app.command()
def serve(
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free one.")] = 8000,
    host: Annotated[str, Option(help="Any other needs $WINNOWREC_TOKEN.")] = "127.0.0.1",
) -> None:
    """Serve lists over HTTP, and the search page."""
    from winnowrec.pipelines import api

    api.serve(port, host=host, token=os.environ.get("WINNOWREC_TOKEN"))


@app.command()
def accept(
    name: Name,
    files: Annotated[
        list[str] | None, Argument(help="With none, a loss of rows or users is accepted.")
    ] = None,
) -> None:
    """Let files that the data gate set aside into the next training."""
    from winnowrec.pipelines import api

    api.accept(name, files or [])
    print(
        f"Accepted. The next retraining takes it in: winnowrec run {name} --select recommendations"
    )


@app.command()
def rollback(name: Name) -> None:
    """Serve the champion before this one, until new rows pass the data gate."""
    from winnowrec.pipelines import api

    print(f"{name} is served by {api.rollback(name)} again.")


@app.command()
def forget(
    name: Name,
    user: Annotated[str, Option(help="The person's id.")],
    force: Annotated[bool, Option("--force", help="Even an id that is not in the lake.")] = False,
) -> None:
    """Erase a person's rows, answers and lists from the lake, and keep them out from now on."""
    from winnowrec.pipelines import api

    erased = api.forget(name, user, force=force)
    print(
        f"Erased {erased.rows:,} stored rows and {erased.searches:,} searches. "
        "Your own files are unchanged."
    )
    if erased.shared_with:
        print(
            f"The same rows stay stored for {', '.join(erased.shared_with)}. "
            "Forget the user there too."
        )
    print(f"To have models that never saw the rows: winnowrec run {name}")


@app.command()
def gc(
    yes: Annotated[bool, Option("--yes", help="Do not ask.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what would go.")] = False,
) -> None:
    """Free the stored results that nothing refers to."""
    from winnowrec.pipelines import api

    def approve(found: "pl.DataFrame") -> bool:
        print("Nothing refers to these:")
        show(found)
        return not dry_run and (yes or confirm("Remove them?"))

    freed = api.gc(approve)
    print(f"Freed {freed['megabytes'].sum():,.1f} MB." if len(freed) else "Nothing is removed.")


@app.command()
def report(
    out: Annotated[Path | None, Option(help="The folder to write in; reports/ by default.")] = None,
) -> None:
    """Write one HTML page of all that has been run, and its tables as CSV and LaTeX."""
    from winnowrec.pipelines import api

    print(f"Wrote {api.report(out)}, with each dataset's tables in a folder beside it.")


@app.command()
def worker(
    processes: Annotated[int, Option(min=1, help="Steps that it runs at once.")] = 1,
) -> None:
    """Run experiments' steps for the `broker` that datasets.toml names, until stopped."""
    from winnowrec.pipelines.orchestration.execution import execution_settings

    if not (broker := execution_settings(Path.cwd()).broker):
        raise InputError("Set `broker` to a Redis URL under [experiments] in datasets.toml.")
    from winnowrec.pipelines.orchestration.celery_workers import work

    work(broker, processes)


def _pairs(option: str, texts: Iterable[str]) -> dict[str, str]:
    for text in texts:
        if "=" not in text:
            raise InputError(f"{option} {text} has no '='. Write {option} NAME=VALUE.")
    return {key.strip(): value for key, _, value in (text.partition("=") for text in texts)}


def main() -> None:
    tune_process()
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    progress = logging.getLogger("winnowrec")
    progress.addHandler(logging.StreamHandler())
    progress.setLevel(logging.INFO)
    progress.propagate = False  # a library may have given the root logger a handler too
    try:
        app()
    except (InputError, ModelError, OSError) as error:
        sys.exit("Error: " + "\n".join(map(printable, str(error).splitlines())))
