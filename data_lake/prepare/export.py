"""Write a dataset as an MMRec folder, for other tools to run on our split and features."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import polars as pl

from winnowrec.data_lake.sources.dumps.mmrec import ITEM_IDS, USER_IDS


def write_mmrec(
    folder: Path, name: str, rows: pl.DataFrame, features: Mapping[str, pl.DataFrame]
) -> None:
    """MMRec takes every row for a like, so dislikes stay out. It also divides by each vector's
    length, so an item without one gets the mean, as in the published folders."""
    rows = rows.filter("is_positive").with_columns(
        pl.col("timestamp").dt.epoch("s"),
        userID=pl.col("user_id").rank("dense") - 1,
        itemID=pl.col("item_id").rank("dense") - 1,
        x_label=pl.col("split").to_physical(),
    )
    users = rows.select("user_id", "userID").unique().sort("userID")
    items = rows.select("item_id", "itemID").unique().sort("itemID")
    tables = {
        f"{name}.inter": rows.select("userID", "itemID", "rating", "timestamp", "x_label"),
        USER_IDS: users,
        ITEM_IDS: items.rename({"item_id": "asin"}),
    }
    for file, table in tables.items():
        table.write_csv(folder / file, separator="\t")
    for modality, table in features.items():
        vectors, found = table["vector"].to_numpy(), items.join(table, "item_id")
        matrix = np.tile(vectors.mean(axis=0), (len(items), 1))
        matrix[found["itemID"].to_numpy()] = found["vector"].to_numpy()
        np.save(folder / f"{modality}_feat.npy", matrix)
