"""Serve lists from a shop's rows before a cut, and score them on what was bought after it.

python benchmarks/later_orders.py FOLDER ORDERS_CSV TIME_COLUMN CUT [MODEL ...]

The times must sort as text, as in 2011-11-12. Each model is the only candidate in turn, and is
served even if the model gate would prefer another.
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl
import torch
from scipy.sparse import csr_array

from winnowrec.assets.cache.context import RunContext
from winnowrec.assets.ingest import ingestion
from winnowrec.assets.retraining.candidates import Candidate
from winnowrec.assets.serving.answering import Asker, answer
from winnowrec.assets.serving.batch_lists import user_lists
from winnowrec.assets.serving.offer import ListRequest
from winnowrec.assets.serving.served_model import ServedModel
from winnowrec.assets.training.loaded import Loaded
from winnowrec.data_lake.prepare.id_index import IdIndex, sparse_matrix
from winnowrec.data_lake.prepare.summaries import whole_histories
from winnowrec.data_lake.records.list_kinds import Kind
from winnowrec.models.evaluation import list_metrics
from winnowrec.pipelines import api

K = 20
PAIR = ["user_id", "item_id"]


def purchases(folder: Path, name: str, rows: pl.DataFrame) -> pl.DataFrame:
    rows.write_csv(folder / f"{name}.csv")
    api.add(name, interactions=folder / f"{name}.csv", folder=folder)
    query = f"FROM events WHERE dataset = '{name}' AND strength >= 1 ORDER BY ALL"
    return api.sql(query, folder=folder)


def served(context: RunContext, model: str) -> ServedModel:
    champion = Candidate.of(context, model, "candidate").refitted()
    log, items = ingestion.interactions(context).artifact, ingestion.items(context).artifact
    rows = whole_histories(log).collect()
    return ServedModel(Loaded(context.lake, champion, "auto"), rows, log, items, repeats=True)


def scored(lists: pl.DataFrame, wanted: pl.DataFrame) -> str:
    """Both have the columns user_id and item_id. A user with no list scores 0."""
    counts = wanted.group_by("user_id").len().with_row_index()
    found = lists.join(wanted, PAIR, "semi").join(counts, "user_id")
    hits = torch.zeros(len(counts), K)
    hits[found["index"].to_list(), (found["rank"] - 1).to_list()] = 1
    metrics = list_metrics(hits, torch.tensor(counts["len"].to_list()))
    return f"recall {metrics['recall'].mean():.4f}, ndcg {metrics['ndcg'].mean():.4f}"


def baskets(later: pl.DataFrame, past: pl.DataFrame) -> pl.DataFrame:
    """Each later order's known items, as `basket` and one hidden `item_id`."""
    lines = later.drop_nulls("order_id").join(past, "item_id", "semi").select("order_id", "item_id")
    lines = lines.unique().sort(pl.all()).sample(fraction=1, shuffle=True, seed=0)
    item = pl.col("item_id")
    orders = lines.group_by(user_id="order_id").agg(item.first(), basket=item.slice(1))
    buyers = later.select(user_id="order_id", buyer="user_id").unique("user_id")
    return orders.filter(pl.col("basket").list.len() > 0).join(buyers, "user_id").sort("user_id")


def as_lists(orders: pl.DataFrame, items: list[list[str]]) -> pl.DataFrame:
    lists = orders.select("user_id", item_id=pl.Series(items)).explode("item_id")
    return lists.with_columns(rank=pl.row_index().over("user_id") + 1)


def co_occurrence(past: pl.DataFrame, orders: pl.DataFrame, power: float) -> pl.DataFrame:
    """Counts of shared orders, over both items' counts to this power: 0.5 gives the cosine."""
    lines, items = past.select("order_id", "item_id").unique(), IdIndex.of(past["item_id"])
    matrix = sparse_matrix(lines, IdIndex.of(lines["order_id"]), items)
    matrix = csr_array(matrix * matrix.sum(0) ** -power)
    asked = orders.select("user_id", "basket").explode("basket")
    carts = sparse_matrix(asked, IdIndex(orders["user_id"]), items)
    scores = np.where(carts.toarray() > 0, -1, (carts @ matrix.T @ matrix).toarray())
    return as_lists(orders, [items.ids.gather(top).to_list() for top in (-scores).argsort()[:, :K]])


def main(folder: Path, file: Path, time_column: str, cut: str, models: list[str]) -> None:
    folder.mkdir(exist_ok=True)
    rows, is_past = pl.read_csv(file, infer_schema=False), pl.col(time_column) < cut
    past = purchases(folder, "past", rows.filter(is_past))
    later = purchases(folder, "later", rows.filter(~is_past)).drop_nulls("user_id")
    known = api.sql("SELECT DISTINCT user_id FROM events WHERE dataset = 'past'", folder=folder)
    wanted, orders = later.select(PAIR).unique().join(known, "user_id"), baskets(later, past)
    for name, power in {"counts": 0, "cosine": 0.5}.items() if len(orders) else ():
        lists = co_occurrence(past, orders, power)
        print(f"co-occurrence by {name}, together: {scored(lists, orders.select(PAIR))}")
    for model in models:
        server = served(RunContext(folder, "past"), model)
        by_kind, new = user_lists(server, ListRequest(K)), wanted.join(past, PAIR, "anti")
        print(f"{model}, for_you: {scored(by_kind[Kind.FOR_YOU], wanted)}")
        print(f"{model}, new: {scored(by_kind[Kind.NEW], new)}", flush=True)
        for is_personal in (False, True) if model == "blend" and len(orders) else ():
            askers = (
                Asker(buyer if is_personal else None, basket=basket)
                for buyer, basket in orders.select("buyer", "basket").rows()
            )
            found = (answer(server, asker, ListRequest(K, kind=Kind.TOGETHER)) for asker in askers)
            lists = as_lists(orders, [[one.item_id for one in listed.items] for listed in found])
            kind = "together, with the user" if is_personal else "together"
            print(f"{model}, {kind}: {scored(lists, orders.select(PAIR))}")


if __name__ == "__main__":
    folder, file, time_column, cut, *models = sys.argv[1:]
    main(Path(folder).resolve(), Path(file), time_column, cut, models or ["blend"])
