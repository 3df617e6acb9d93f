"""A shop that drops a file a day. Each user keeps to one of ten kinds of item."""

import os
import time
from datetime import datetime, timedelta

import numpy as np
import polars as pl

from tests.shops import rows_of
from winnowrec.pipelines import api

KINDS, ITEMS, USERS, A_DAY = 10, 200, 200, 400
SETTINGS = "[datasets.shop.settings]\nepochs = 6\nwidth = 32\nwindow_users = 50\n"


def day(number, rows=A_DAY):
    """From day 0, which is the history, each day brings one more user and item of kind 0."""
    random = np.random.default_rng(number)
    users = random.integers(USERS, size=rows)
    items = random.integers(ITEMS // KINDS, size=rows) * KINDS + users % KINDS
    users[-8:] = [USERS + KINDS * number] * 3 + [KINDS * n for n in range(5)]
    items[-8:] = [0, KINDS] + [ITEMS + KINDS * number] * 6
    start = datetime(2024, 1, 1) + timedelta(days=number)
    return pl.DataFrame(
        {
            "user_id": [f"u{user}" for user in users],
            "item_id": [f"i{item}" for item in items],
            "timestamp": [start + timedelta(seconds=second) for second in range(rows)],
        }
    )


def shuffled(rows):
    return rows.with_columns(pl.col("item_id").shuffle(0))


def drop(folder, name, rows, age_seconds=3600):
    path = folder / "feed" / name
    path.parent.mkdir(exist_ok=True, parents=True)
    rows.write_csv(path)
    os.utime(path, (time.time() - age_seconds,) * 2)
    return path


def write_items(folder, unavailable=(), unlisted=()):
    ids = [f"i{n}" for n in range(ITEMS + 10 * KINDS)]
    rows = [(i, f"kind {int(i[1:]) % KINDS}", "no" if i in unavailable else "yes") for i in ids]
    table = pl.DataFrame(rows, ["item_id", "categories", "available"], orient="row")
    table.filter(~pl.col("item_id").is_in(list(unlisted))).write_csv(folder / "items.csv")
    os.utime(folder / "items.csv", (time.time() - 3600,) * 2)


def add_feed(folder):
    drop(folder, "day-0.csv", day(0, 3 * A_DAY))
    drop(folder, "day-1.csv", day(1))
    write_items(folder)
    api.add("shop", interactions=folder / "feed", items=folder / "items.csv", folder=folder)
    configure(folder, SETTINGS)
    return folder


def configure(folder, text):
    """Appends to datasets.toml. In a feed's, the last block is the shop's settings."""
    with (folder / "datasets.toml").open("a") as file:
        file.write(f"{text}\n")


def retrain(folder, **options):
    return api.run("shop", select=["recommendations"], folder=folder, **options)


def served(folder):
    return rows_of(folder, "FROM recommendations ORDER BY ALL")


def champion(folder):
    [(run_id,)] = rows_of(folder, "SELECT DISTINCT run_id FROM recommendations")
    return run_id


def decisions(folder, gate):
    query = f"SELECT subject, decision FROM promotions WHERE gate = '{gate}' ORDER BY decided_at"
    return rows_of(folder, query)
