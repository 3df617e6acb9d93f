"""Retrain on a real shop's orders day by day: how steady, how cheap and how accurate it is.

python benchmarks/daily_retraining.py ORDER_LINES.csv.xz [FIRST_DAY [DAYS [EVERY]]]

The file is UCI's Online Retail. On every EVERY-th day, a copy of the shop trains from nothing.
"""

import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import date, timedelta
from pathlib import Path
from typing import Any
from unittest.mock import patch

import polars as pl
from xopen import xopen

from winnowrec.assets.retraining import publishing
from winnowrec.data_lake.records.list_kinds import Kind
from winnowrec.data_lake.records.runs import RunRecord
from winnowrec.data_lake.records.serving import Serving
from winnowrec.data_lake.storage.store import Lake
from winnowrec.pipelines import api

NAME, PAIR, K = "retail", ["user_id", "item_id"], 20
KINDS, HORIZON_DAYS = (Kind.FOR_YOU, Kind.NEW), (7, 28)
FROM_NOTHING = f"[datasets.{NAME}.settings]\nfull_training_share = 0\nsteadiness = 1\n"
DAY = pl.col("day")

Results = dict[str, Any]
Lists = dict[Kind, pl.DataFrame]


@contextmanager
def timed(name: str, results: Results) -> Iterator[None]:
    cpu, wall = time.process_time(), time.perf_counter()
    yield
    results[f"{name}_cpu_s"] = time.process_time() - cpu
    results[f"{name}_wall_s"] = time.perf_counter() - wall


def retrained(folder: Path, lines: pl.DataFrame) -> tuple[Results, Lists]:
    """With one more file. The training is all from the prepared events to the stored champion."""
    results: Results = {}
    successor: Callable[..., Any] = timed("training", results)(publishing.successor)
    if len(lines):
        lines.drop("day").write_csv(folder / "feed" / f"orders-{lines['day'][-1]}.csv")
    with timed("run", results), patch.object(publishing, "successor", successor):
        api.run(NAME, select=["recommendations"], folder=folder)
    serving = Serving(Lake.of(folder), NAME)
    champion, lists = serving.champion(), serving.lists()
    assert champion
    assert lists
    results["is_full"] = not RunRecord.of(champion).parent_run_id
    return results, {kind: lists.read(kind.table, *PAIR, "rank") for kind in KINDS}


def accuracy(lists: Lists, orders: pl.DataFrame, day: date) -> Results:
    """On what known customers bought next. One with no list scores 0."""
    past, results = orders.filter(day >= DAY), Results()
    for days in HORIZON_DAYS:
        later = orders.filter(day < DAY, day + timedelta(days) >= DAY, "is_purchase")
        later = later.select(PAIR).unique().join(past, "user_id", "semi")
        for kind, wanted in zip(KINDS, (later, later.join(past, PAIR, "anti")), strict=True):
            found = wanted.join(lists[kind], PAIR, "left")
            gain, best = (1 / (1 + r).log(2) for r in (pl.col("rank"), pl.row_index() + 1))
            users = found.group_by("user_id").agg(
                recall=pl.col("rank").count() / pl.len(), ndcg=gain.sum() / best.head(K).sum()
            )
            results |= {f"{kind} {m}, {days} days": users[m].mean() for m in ("recall", "ndcg")}
    return results


def kept(before: Lists, after: Lists, orders: pl.DataFrame) -> Results:
    """The share of their items that customers without any of these orders still have."""
    idle = {kind: before[kind].join(orders, "user_id", "anti") for kind in KINDS}
    return {f"kept_{k}": len(idle[k].join(after[k], PAIR, "semi")) / len(idle[k]) for k in KINDS}


def report(daily: pl.DataFrame, fresh: pl.DataFrame) -> None:
    costs, continued = pl.col("^.*_s$"), daily.filter(~pl.col("is_full"))
    parts = {"all days": daily, "continued": continued, "full": daily.filter("is_full")}
    for name, part in (parts | {"from nothing": fresh}).items():
        means = part.select(pl.col("^kept_.*$"), costs).mean().row(0, named=True)
        print(f"{name} ({len(part)}):", *(f"{n} {v:.3f}" for n, v in means.items() if len(part)))
    print("least kept:", daily.select("^kept_.*$").min().row(0, named=True))
    for title, part, columns in (("cost", continued, costs), ("accuracy", daily, "^.* days$")):
        sides = (one.join(other, "day", "semi") for one, other in ((part, fresh), (fresh, part)))
        ours, theirs = (side.select(columns).mean() for side in sides)
        print(f"The {title} against training from nothing, on the same days:")
        for name in ours.columns:
            one, other = ours[name].item(), theirs[name].item()
            print(f"  {name}: {one:.4f} / {other:.4f} = {one / other:.3f}")


def main(path: Path, first: date, count: int = 30, every: int = 5) -> None:
    with xopen(path, "rb") as file:
        lines = pl.read_csv(file.read(), infer_schema=False)
    lines = lines.with_columns(day=pl.col("InvoiceDate").str.slice(0, 10).str.to_date())
    orders = lines.drop_nulls("CustomerID").select(
        DAY, user_id="CustomerID", item_id="StockCode", is_purchase=pl.col("Quantity").cast(int) > 0
    )
    daily, fresh = [], []
    with tempfile.TemporaryDirectory() as name:
        shop, copy = Path(name) / "shop", Path(name) / "copy"
        (shop / "feed").mkdir(parents=True)
        lines.filter(first > DAY).drop("day").write_csv(shop / "feed" / "history.csv")
        api.add(NAME, interactions=shop / "feed", folder=shop)
        _, before = retrained(shop, lines.clear())
        for number, day in enumerate(lines.filter(first <= DAY)["day"].unique().sort()[:count], 1):
            if number % every == 0:
                shutil.copytree(shop, copy, symlinks=True)
                with (copy / "datasets.toml").open("a") as settings:
                    settings.write(FROM_NOTHING)
                results, lists = retrained(copy, lines.filter(day=day))
                results |= kept(before, lists, orders.filter(day=day))
                fresh.append({"day": day, **results, **accuracy(lists, orders, day)})
                print("from nothing:", fresh[-1], flush=True)
                shutil.rmtree(copy)
            results, lists = retrained(shop, lines.filter(day=day))
            results |= kept(before, lists, orders.filter(day=day))
            daily.append({"day": day, **results, **accuracy(lists, orders, day)})
            print(daily[-1], flush=True)
            before = lists
        print(
            *api.sql("FROM promotions WHERE subject LIKE '%continued'", folder=shop).rows(),
            sep="\n",
        )
    report(pl.DataFrame(daily), pl.DataFrame(fresh))


if __name__ == "__main__":
    start = date.fromisoformat(sys.argv[2] if sys.argv[2:] else "2011-10-09")
    main(Path(sys.argv[1]), start, *map(int, sys.argv[3:]))
