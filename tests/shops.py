"""Small shops on disk, for tests of whole stages."""

import numpy as np
import polars as pl

from winnowrec.data_lake.demo.drawing import OUTLINES, draw_product
from winnowrec.data_lake.records.datasets import DatasetsFile
from winnowrec.pipelines import api

KINDS = list(OUTLINES)[:4]
ITEMS, USERS = 40, 60
QUICK = {"epochs": 2, "width": 16, "image_encoder": "timm/resnet18.a1_in1k"}


def interactions():
    """Each user has 8 + 1 + 1 rows, all of one kind of item; the first is a dislike."""
    random = np.random.default_rng(0)
    splits = ["train"] * 8 + ["valid", "test"]
    return pl.DataFrame(
        {
            "user_id": f"{user:03}",
            "item_id": f"i{4 * item + user % 4:02}",
            "rating": 1 if place == 0 else 5,
            "text": f"a fine {KINDS[user % 4]} indeed",
            "split": splits[place],
        }
        for user in range(USERS)
        for place, item in enumerate(random.permutation(ITEMS // 4))
    )


def items():
    """The last is unsold, and the first has no text."""
    rows = [(f"i{n:02}", f"{KINDS[n % 4]} {n}", KINDS[n % 4]) for n in range(ITEMS + 1)]
    return pl.DataFrame(
        [("i00", None, None), *rows[1:]], ["item_id", "title", "categories"], orient="row"
    )


def add_shop(folder, rows=None, *, content=False, settings=QUICK):
    """With `content`, all four modalities; item i01 has no image, and i02 a broken one."""
    folder.mkdir(parents=True, exist_ok=True)
    rows = interactions() if rows is None else rows
    (rows if content else rows.drop("text")).write_csv(folder / "rows.csv")
    (items() if content else items().drop("title", "categories")).write_csv(folder / "items.csv")
    (folder / "pictures").mkdir(exist_ok=True)
    if content:
        random = np.random.default_rng(0)
        for n in [0, *range(3, ITEMS + 1)]:
            draw_product(KINDS[n % 4], "red", random).save(folder / "pictures" / f"i{n:02}.png")
        (folder / "pictures" / "i02.png").write_text("not an image")
    files = {"interactions": "rows.csv", "items": "items.csv", "images": "pictures"}
    api.add("shop", **{role: folder / name for role, name in files.items()}, folder=folder)
    set_own_settings(folder, settings)
    return folder


def set_own_settings(folder, settings):
    datasets = DatasetsFile(folder)
    datasets.put("shop", datasets.get("shop").model_copy(update={"settings": settings}))


def rows_of(folder, query):
    return api.sql(query, folder=folder).rows()
