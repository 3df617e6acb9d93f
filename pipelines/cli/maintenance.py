"""Commands for whoever operates a served dataset."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer, confirm

from winnowrec.data_lake.records.list_kinds import Kind

from .options import Name
from .output import show

if TYPE_CHECKING:
    import polars as pl

app = Typer()


@app.command()
def deliver(
    name: Name,
    to: Annotated[
        str | None,
        Option(
            help="A path or s3:// URL that ends in .csv or .parquet, or a postgresql:// URL. "
            "Without it, each deliver block of datasets.toml."
        ),
    ] = None,
    table: Annotated[str | None, Option(help="In the database: NAME or SCHEMA.NAME.")] = None,
    kind: Annotated[Kind | None, Option(help="for_you unless given.")] = None,
    k: Annotated[int | None, Option("-k", help="The most items of each list.")] = None,
) -> None:
    """Send the served lists to a file, a bucket or a PostgreSQL table."""
    from winnowrec.pipelines import api

    api.deliver(name, to, table=table, kind=kind, k=k)


@app.command()
def accept(
    name: Name,
    files: Annotated[
        list[str] | None, Argument(help="With none, a loss of rows or users is accepted.")
    ] = None,
) -> None:
    """Let in files that the data gate set aside, from the next run."""
    from winnowrec.pipelines import api

    api.accept(name, files or [])
    print(f"Accepted. To retrain now: winnowrec run {name} --select recommendations")


@app.command()
def rollback(name: Name) -> None:
    """Serve the previous champion, until new rows pass the data gate."""
    from winnowrec.pipelines import api

    print(f"{name} is served by {api.rollback(name)} again.")


@app.command()
def forget(
    name: Name,
    user: Annotated[str, Option(help="The person's id.")],
    force: Annotated[bool, Option("--force", help="Even an id that is not in the lake.")] = False,
) -> None:
    """Erase a person's rows, answers and lists from the lake. They stay out from now on."""
    from winnowrec.pipelines import api

    erased = api.forget(name, user, force=force)
    print(
        f"Erased {erased.rows:,} stored rows and {erased.searches:,} searches. "
        "Your source files are unchanged."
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
    """Delete the stored results that nothing refers to."""
    from winnowrec.pipelines import api

    def approve(found: pl.DataFrame) -> bool:
        print("Nothing refers to these:")
        show(found)
        return not dry_run and (yes or confirm("Remove them?"))

    freed = api.gc(approve)
    print(f"Freed {freed['megabytes'].sum():,.1f} MB." if len(freed) else "Nothing is removed.")
