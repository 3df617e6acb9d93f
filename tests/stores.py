"""A small shop with orders, variants, prices and one customer whose every event is known."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl

from tests.feeds import configure, retrain
from winnowrec.pipelines import api

LISTS = "/datasets/shop/recommendations"
THINGS = ["teapot", "cup", "saucer", "spade", "rake", "hose"]
COLOURS = ["red", "blue", "green", "white"]
ITEMS = {f"{thing}-{colour}" for thing in THINGS for colour in COLOURS}
PRICES = {item: 10.0 * (1 + THINGS.index(item.split("-")[0])) for item in ITEMS}
SOLD_OUT = "rake-red"
START = datetime(2024, 1, 1)
ANNS = [
    *(("ann", "cup-red", day, "purchase") for day in (10, 31, 52)),
    ("ann", "teapot-red", 10, "purchase"),
    ("ann", SOLD_OUT, 10, "purchase"),
    ("ann", "saucer-red", 11, "view"),
    ("ann", "hose-red", 12, "dislike"),
    ("ann", "spade-red", 13, "purchase"),
    ("ann", "spade-red", 14, "return"),
]


def add_store(folder):
    """Each order is a tea set or a set of garden tools, in any colours."""
    random = np.random.default_rng(0)
    rows = ANNS + [
        (f"u{user}", f"{thing}-{random.choice(COLOURS)}", int(day), "purchase")
        for user in range(80)
        for day in random.choice(60, 4, replace=False)
        for thing in THINGS[3 * (user % 2) :][:3]
    ]
    events = pl.DataFrame(
        [(user, item, START + timedelta(day), event) for user, item, day, event in rows],
        ["user_id", "item_id", "timestamp", "event"],
        orient="row",
    )
    items = pl.DataFrame(
        [
            (i, i.replace("-", ", "), i.split("-")[0], i != SOLD_OUT, PRICES[i], i.split("-")[1])
            for i in sorted(ITEMS)
        ],
        ["item_id", "title", "categories", "available", "price", "Colour"],
        orient="row",
    )
    api.add("shop", interactions=events, items=items, folder=folder)
    configure(folder, "[datasets.shop.settings]\nepochs = 4\nwidth = 16\nwindow_users = 20")
    retrain(folder)
    return folder


def listed(folder, **asked):
    return api.recommend("shop", **asked, folder=folder).items["item_id"].to_list()


def ids(response):
    assert response.status_code == 200, response.text
    return [item["item_id"] for item in response.json()["items"]]


def things(item_ids):
    return [item_id.split("-")[0] for item_id in item_ids]
