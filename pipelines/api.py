"""The commands as typed functions. Each works in `folder`, by default the current one.

Dagster and torch take seconds to import, so only the verbs that need them import them.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from importlib.resources import as_file, files
from pathlib import Path
from typing import Any

import polars as pl

from winnowrec.assets.cache.context import RunContext
from winnowrec.assets.ingest import adding
from winnowrec.assets.ingest.adding import Added, AnyPath
from winnowrec.assets.serving import recommending
from winnowrec.assets.serving.recommending import Recommendation
from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.records.datasets import DEMO, DatasetsFile
from winnowrec.data_lake.records.runs import all_runs, summary_table
from winnowrec.data_lake.sql import catalog
from winnowrec.data_lake.storage import garbage
from winnowrec.data_lake.storage.erasing import Erased
from winnowrec.data_lake.storage.store import Lake
from winnowrec.models.errors import ModelError

from .searching import Search

__all__ = [
    "Added",
    "Erased",
    "InputError",
    "ModelError",
    "Recommendation",
    "RunResult",
    "Search",
    "Swept",
    "accept",
    "add",
    "demo",
    "export",
    "forget",
    "gc",
    "init",
    "recommend",
    "report",
    "rollback",
    "run",
    "search",
    "serve",
    "sql",
]  # fmt: skip


@dataclass(frozen=True)
class Swept:
    trials: int
    trained: int
    """How many of them were not in the lake."""
    failed: int
    tables: dict[str, pl.DataFrame]
    """As the report has them."""


@dataclass(frozen=True)
class RunResult:
    metrics: pl.DataFrame
    """A row for each model and seed, with its test figures."""
    computed: list[str]
    """The assets that had work to do."""
    cached: list[str]
    modalities: list[str]
    """The item content that the dataset has; empty too if no selected asset reads any."""
    experiments: dict[str, Swept]


def init(folder: AnyPath) -> list[Path]:
    """Make a working folder. Returns the files written; one that is there already is left alone."""
    target, written = Path(folder).resolve(), []
    target.mkdir(parents=True, exist_ok=True)
    for template in sorted(files(__package__).joinpath("templates").iterdir(), key=str):
        if not (path := target / template.name).exists():
            path.write_bytes(template.read_bytes())
            written.append(path)
    return written


def add(
    name: str,
    path: AnyPath | None = None,
    *,
    interactions: AnyPath | None = None,
    items: AnyPath | None = None,
    images: AnyPath | None = None,
    columns: Mapping[str, str] | None = None,
    split: str | None = None,
    shares: str | Sequence[float] | None = None,
    core: int | None = None,
    cities: Sequence[str] = (),
    categories: Sequence[str] = (),
    since: date | str | None = None,
    until: date | str | None = None,
    base_url: str | None = None,
    snapshot: bool = False,
    folder: AnyPath = ".",
) -> Added:
    """Read a dataset's files, and list it in datasets.toml only if they can be trained on.

    `path` may be a name such as amazon2014:Baby, which is downloaded.
    Adding a name again replaces its files, split, shares and core, and keeps its other settings.
    """
    if (path is None) == (interactions is None):
        raise InputError(
            "Give either a PATH of Amazon, Yelp or MMRec files, or --interactions FILE."
        )
    return adding.add(
        Path(folder).resolve(),
        name,
        places={"path": path, "interactions": interactions, "items": items, "images": images},
        split={"split": split, "shares": shares, "core": core},
        base_url=base_url,
        columns=columns or {},
        snapshot=snapshot,
        filters={"cities": cities, "categories": categories, "since": since, "until": until},
    )


def export(name: str, out: AnyPath, *, folder: AnyPath = ".") -> list[Path]:
    """Write the dataset's split and features into a new MMRec folder. Returns its files."""
    from winnowrec.assets.features.exporting import export

    return export(_context(name, folder), Path(out))


def run(
    name: str,
    *,
    models: Sequence[str] = (),
    seeds: Sequence[int] | None = None,
    settings: Mapping[str, Any] | None = None,
    preset: str | None = None,
    select: Sequence[str] = (),
    folder: AnyPath = ".",
) -> RunResult:
    """Materialize the dataset's assets, or just `models` and `select`, with their upstreams.

    With an experiment in `select`, `models`, `seeds` and `settings` are the experiment's.
    """
    base = Path(folder).resolve()
    DatasetsFile(base).get(name)
    from .orchestration.materializing import materialize

    assets = materialize(
        base,
        name,
        models=models,
        select=select,
        seeds=seeds,
        settings=settings or {},
        preset=preset,
    )
    run_ids = {run_id for metadata in assets.values() for run_id in metadata.get("run_ids", [])}
    records = [run.record for run in all_runs(Lake.of(base)) if run.record.run_id in run_ids]
    return RunResult(
        metrics=summary_table(sorted(records, key=lambda record: (record.model, record.seed))),
        computed=[asset for asset, metadata in assets.items() if metadata["computed"]],
        cached=[asset for asset, metadata in assets.items() if not metadata["computed"]],
        modalities=assets.get("item_graphs", {}).get("modalities", []),
        experiments={
            asset: _swept(base, name, asset, metadata)
            for asset, metadata in assets.items()
            if "trials" in metadata
        },
    )


def _swept(base: Path, dataset: str, experiment: str, metadata: Mapping[str, Any]) -> Swept:
    from winnowrec.assets.cache.metadata import ONE_OFF_SETTINGS
    from winnowrec.assets.experiments.findings.results import Results
    from winnowrec.assets.experiments.findings.sections import experiment_section

    results = Results(Lake.of(base), dataset, metadata.get(ONE_OFF_SETTINGS, {}))
    section = experiment_section(results, experiment)
    tables = {table.name: table.rows for table in section.tables} if section else {}
    return Swept(metadata["trials"], metadata["trained"], metadata["failed"], tables)


def report(out: AnyPath | None = None, *, folder: AnyPath = ".") -> Path:
    """Write all that has been run into `out`, by default reports/. Returns the page's path."""
    from winnowrec.assets.report.writing import DEFAULT_FOLDER, write_report

    return write_report(Lake.of(Path(folder)), Path(out or Path(folder) / DEFAULT_FOLDER))[0]


def demo(*, folder: AnyPath = ".") -> RunResult:
    """Run the whole chain on the generated shop."""
    datasets = DatasetsFile(Path(folder).resolve())
    if DEMO not in datasets.names():
        with as_file(files(__package__) / "templates/datasets.toml") as template:
            datasets.put(DEMO, DatasetsFile(template.parent).get(DEMO))
    return run(DEMO, folder=folder)


def sql(query: str, *, folder: AnyPath = ".") -> pl.DataFrame:
    """Query the catalog, read-only."""
    return catalog.query(Lake.of(Path(folder)), query)


def recommend(
    name: str,
    *,
    user: str | None = None,
    items: Sequence[str] = (),
    k: int = 10,
    model: str | None = None,
    folder: AnyPath = ".",
) -> Recommendation:
    """The top `k` for a user or a basket, from the champion, or from the latest run of `model`."""
    if (user is None) == (not items):
        raise InputError("Give either --user ID or --items ID,ID.")
    if k < 1:
        raise InputError("-k must be 1 or more.")
    return recommending.recommend(_context(name, folder), user, items, k, model)


def search(
    name: str,
    *,
    user: str | None = None,
    query: str = "",
    method: str | None = None,
    folder: AnyPath = ".",
) -> Search:
    """Start an interactive search from a user's history, from some words, from both or neither."""
    from winnowrec.assets.search.engines import SearchEngines

    engines = SearchEngines(Path(folder).resolve())
    return Search(engines, engines.fresh(name, method).start(user, query))


def serve(
    port: int = 8000, *, host: str = "127.0.0.1", token: str | None = None, folder: AnyPath = "."
) -> None:
    """Serve lists and the search page until interrupted. Beyond loopback it needs a token."""
    from .service.app import serve

    serve(Path(folder).resolve(), host, port, token)


def accept(name: str, files: Sequence[str] = (), *, folder: AnyPath = ".") -> None:
    """Let files that the data gate set aside into the next training; with none, accept that the
    dataset has lost rows or users."""
    from winnowrec.assets.ingest import accepting

    with _publishing(name, folder) as context, context.lake.in_use():
        accepting.accept(context, files)


def rollback(name: str, *, folder: AnyPath = ".") -> str:
    """Serve the champion before this one, until new rows pass. Returns its run_id."""
    from winnowrec.assets.retraining import operating

    with _publishing(name, folder) as context, context.lake.in_use():
        return operating.rollback(context)


def forget(name: str, user: str, *, force: bool = False, folder: AnyPath = ".") -> Erased:
    """Erase a person's rows, answers and lists from the lake, and never read them again.

    An id of which the lake has nothing is refused, unless `force`.
    """
    from winnowrec.assets.retraining import operating

    with _publishing(name, folder) as context:
        erased = operating.forget(context, user, force)
    catalog.publish(context.lake, force=True)  # a publication keeps the generation before it
    return erased


def gc(
    approve: Callable[[pl.DataFrame], bool] = lambda found: True, *, folder: AnyPath = "."
) -> pl.DataFrame:
    """Free what nothing refers to, if `approve` says so. Returns what went, by kind."""
    lake = Lake.of(Path(folder))
    if not lake.exists():
        return garbage.described([])
    with lake.alone():
        offered = garbage.garbage(lake)
    if not offered or not approve(garbage.described(offered)):  # no run waits for the answer
        return garbage.described([])
    with lake.alone():
        paths = sorted(set(offered).intersection(garbage.garbage(lake)))
        freed = garbage.described(paths)
        garbage.remove(lake, paths)
    return freed


def _context(name: str, folder: AnyPath) -> RunContext:
    DatasetsFile(Path(folder)).get(name)
    return RunContext(Path(folder).resolve(), name)


@contextmanager
def _publishing(name: str, folder: AnyPath) -> Iterator[RunContext]:
    context = _context(name, folder)
    yield context
    catalog.publish(context.lake)
