"""A shop whose ids and words would break a careless page, with two champions and a broken file."""

import numpy as np
import polars as pl
import pytest

from tests import feeds
from winnowrec.data_lake.demo.drawing import OUTLINES, draw_product
from winnowrec.pipelines import api

TOKEN = "a-token-of-enough-length"
MARKUP = """<img src=x onerror=alert(1)> {{7*7}} "co" & 'co'"""
ODD_USER, ODD_ITEM = """../u/1?a=b&c#d "e" <b>'%41+é""", """/i/../1?x=1#y "z" <i>%2F\\"""
BROKEN_FILE = "<b>day-3.csv"
WITH_IMAGE, WITH_BROKEN_IMAGE, SOLD_OUT = ODD_ITEM, "i11", "i21"
"""All three are of the kind that `ODD_USER` buys."""


def title(item_id):
    return f"{MARKUP} {item_id} {'Wide' * 15}"


def add_odd_shop(folder):
    for number in (0, 1):
        _drop(folder, number)
    ids = [ODD_ITEM if n == 1 else f"i{n}" for n in range(feeds.ITEMS + 5 * feeds.KINDS)]
    rows = [
        {
            "item_id": item_id,
            "title": title(item_id),
            "categories": f"<u>kind {n % feeds.KINDS}",
            "description": "Holds 5 < 6 cups",
            "price": n + 0.5,
            "available": item_id != SOLD_OUT,
            "image": {WITH_IMAGE: "good.png", WITH_BROKEN_IMAGE: "bad.png"}.get(item_id),
        }
        for n, item_id in enumerate(ids)
    ]
    pl.DataFrame(rows).write_csv(folder / "items.csv")
    draw_product(next(iter(OUTLINES)), "red", np.random.default_rng(0)).save(folder / "good.png")
    (folder / "bad.png").write_text("not an image")
    api.add("shop", interactions=folder / "feed", items=folder / "items.csv", folder=folder)
    quick = 'candidates = ["winnow"]\nwithout = ["text", "image"]'
    feeds.configure(folder, feeds.SETTINGS + quick)
    feeds.retrain(folder)
    _drop(folder, 2)
    feeds.drop(folder, BROKEN_FILE, feeds.day(3).drop("item_id"))
    with pytest.raises(api.InputError, match="set aside"):
        feeds.retrain(folder)
    return folder


def _drop(folder, number):
    rows = feeds.day(number, feeds.A_DAY * (1 if number else 3)).with_columns(
        pl.col("user_id").replace("u1", ODD_USER), pl.col("item_id").replace("i1", ODD_ITEM)
    )
    feeds.drop(folder, f"day-{number}.csv", rows)
