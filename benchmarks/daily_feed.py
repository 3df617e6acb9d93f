"""A real shop's year as a daily feed: what the data gate turns away, and how the lake grows.

python benchmarks/daily_feed.py ORDER_LINES.csv.xz [DAYS]

The file is UCI's Online Retail. The gate reads each day on its own, and training is weekly.
"""

import sys
import tempfile
from collections.abc import Collection
from pathlib import Path

import polars as pl
from xopen import xopen

from winnowrec.assets.cache.context import RunContext
from winnowrec.assets.ingest import ingestion
from winnowrec.assets.ingest.data_gate import DataGate
from winnowrec.data_lake.records.serving import Serving
from winnowrec.data_lake.sources.shop.tables import TablesSource
from winnowrec.data_lake.storage import garbage
from winnowrec.data_lake.storage.store import Lake
from winnowrec.pipelines import api

NAME, FIRST_DAYS, MANY_CUSTOMERS = "retail", 3, 50


def purchases(path: Path) -> pl.DataFrame:
    """Of known customers."""
    with xopen(path, "rb") as file:
        lines = pl.read_csv(file.read(), infer_schema=False)
    lines = lines.filter(pl.col("CustomerID").is_not_null(), pl.col("Quantity").cast(int) > 0)
    return lines.select(
        user_id="CustomerID",
        item_id="StockCode",
        timestamp="InvoiceDate",
        title="Description",
        day=pl.col("InvoiceDate").str.slice(0, 10).str.to_date(),
    )


def set_aside_on_trial(folder: Path, files: dict[str, pl.DataFrame]) -> set[str]:
    """Those of `files` that the gate would turn away. Its verdicts are not stored."""
    for name, rows in files.items():
        rows.write_csv(folder / "feed" / name)
    context = RunContext(folder, NAME)
    source, state = ingestion.source(context), Serving(context.lake, NAME).state()
    assert isinstance(source, TablesSource)
    DataGate(context, source, state).vet()
    for name in files:
        (folder / "feed" / name).unlink()
    return {drop.file for drop in state.set_aside_files()} & files.keys()


def retrain(folder: Path) -> float:
    """Returns the lake's size as a multiple of what `gc` would leave."""
    try:
        api.run(NAME, select=["recommendations"], folder=folder)
    except api.InputError as error:
        print(error)
    lake = Lake.of(folder)
    size, unneeded = (
        float(garbage.described(paths)["megabytes"].sum())
        for paths in ([lake.root], garbage.garbage(lake))
    )
    print(f"  the lake has {size:.0f} MB, and after gc {size - unneeded:.0f} MB", flush=True)
    return size / (size - unneeded)


def share(part: Collection[str], whole: Collection[str]) -> str:
    found = len(set(part) & set(whole))
    return f"{found} of {len(whole)} ({found / max(len(whole), 1):.1%})"


def main(path: Path, most_days: int | None) -> None:
    lines = purchases(path)
    days = lines["day"].unique().sort()[:most_days]
    shuffled: dict[str, pl.DataFrame] = {}
    caught, turned_away, sizes = set(), set(), []
    with tempfile.TemporaryDirectory() as name:
        (feed := (folder := Path(name)) / "feed").mkdir()
        for number, day in enumerate(days):
            file, rows = f"orders-{day}.csv", lines.filter(day=day).drop("title", "day")
            if number >= FIRST_DAYS:
                shuffled[file] = rows.with_columns(pl.col("item_id").shuffle(number))
                caught |= set_aside_on_trial(folder, {file: shuffled[file]})
            rows.write_csv(feed / file)
            so_far = lines.filter(pl.col("day") <= day).select("item_id", "title")
            so_far.unique("item_id", keep="first").sort("item_id").write_csv(folder / "items.csv")
            if number == FIRST_DAYS - 1:
                api.add(NAME, interactions=feed, items=folder / "items.csv", folder=folder)
                retrain(folder)
            elif number >= FIRST_DAYS:
                turned_away |= {
                    drop.file for drop in ingestion.set_aside_files(RunContext(folder, NAME))
                }
                if day == days[-1] or days[number + 1].isocalendar()[1] != day.isocalendar()[1]:
                    print(f"{day}: caught {share(caught, shuffled)}; set aside {turned_away or 0}")
                    sizes.append(retrain(folder))
        for_good = ingestion.set_aside_files(RunContext(folder, NAME))
        late = {f"late-{file}": shuffled[file] for file in caught}
        still = set_aside_on_trial(folder, late)
        served = api.sql("SELECT count(DISTINCT user_id) FROM recommendations", folder=folder)
    busy = [file for file, rows in shuffled.items() if rows["user_id"].n_unique() >= MANY_CUSTOMERS]
    print(f"Sound days set aside: {share(turned_away, shuffled)}; for good: {len(for_good)}")
    print(f"Shuffled days caught: {share(caught, shuffled)}")
    print(f"  with {MANY_CUSTOMERS} or more customers: {share(caught, busy)}")
    print(f"  still set aside, all together and against the whole feed: {share(still, late)}")
    print(f"The lake was at most {max(sizes):.2f} times its size after gc")
    print(f"{served.item():,} of {lines['user_id'].n_unique():,} customers are served")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else None)
