"""An MMRec folder: a `.inter` table, ready-made features, and perhaps the original ids."""

from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ..errors import InputError
from .raw import RawData, Source, one_row_an_item, reading, refuse_rows
from .table_file import read_table
from .tables import read_interactions

_COLUMNS = {"user_id": "userID", "item_id": "itemID"}
_MODALITIES = ["text", "image"]
_OPTIONAL = {
    "user_ids": "u_id_mapping.csv",
    "item_ids": "i_id_mapping.csv",
    "text": "text_feat.npy",
    "image": "image_feat.npy",
}


class MMRecSource(Source):
    kind = "mmrec"

    def __init__(self, folder: Path) -> None:
        tables = sorted(folder.glob("*.inter"))
        if len(tables) != 1:
            raise InputError(f"{folder} has {len(tables)} .inter files. Keep exactly one there.")
        optional = {role: folder / name for role, name in _OPTIONAL.items()}
        self.files = {"inter": tables[0]} | {r: f for r, f in optional.items() if f.is_file()}

    def read(self) -> RawData:
        table = self.files["inter"]
        rows = read_interactions(table, _COLUMNS)
        indices = rows["item_id"].cast(pl.UInt32, strict=False)
        refuse_rows(
            table, rows, indices.is_null(), "item_id", "is not a row number of the features."
        )
        vectors = {m: _read_vectors(self.files[m]) for m in _MODALITIES if m in self.files}
        item_names = self._names("item_ids", "itemID", "asin")
        count = len(item_names) or int(indices.to_numpy().max()) + 1
        for modality, matrix in vectors.items():
            if len(matrix) != count:
                raise InputError(
                    f"{self.files[modality]} has {len(matrix):,} rows for {count:,} items. "
                    "Row n must belong to itemID n."
                )
        items = pl.select(item_id=pl.int_range(count).cast(pl.String))
        rows = rows.with_columns(item_id=indices.cast(pl.String))
        for column, names in (
            ("user_id", self._names("user_ids", "userID", "user_id")),
            ("item_id", item_names),
        ):
            if names:
                unnamed = ~rows[column].is_in(list(names))
                refuse_rows(table, rows, unnamed, column, "is not in the id mapping. Add it there.")
                rows = rows.with_columns(pl.col(column).replace_strict(names))
        if item_names:
            with reading(self.files["item_ids"]):
                items = items.select(pl.col("item_id").replace_strict(item_names))
        return RawData(rows.drop("row"), one_row_an_item(items), vectors)

    def _names(self, role: str, index: str, name: str) -> dict[str, str]:
        """The original id of each index; empty without the mapping file."""
        if role not in self.files:
            return {}
        path = self.files[role]
        rows = read_table(path, {"index": [index], "id": [name]}, required=("index", "id"))
        for column in ("index", "id"):
            refuse_rows(path, rows, rows[column].is_duplicated(), column, "is there twice.")
        return dict(rows.select("index", "id").iter_rows())


def _read_vectors(path: Path) -> NDArray[np.float32]:
    with reading(path):
        vectors: NDArray[np.float32] = np.load(path, allow_pickle=False).astype(
            np.float32, copy=False
        )
    if vectors.ndim != 2:
        raise InputError(f"{path} has shape {vectors.shape}. It must be items × width.")
    broken = np.flatnonzero(~np.isfinite(vectors).all(axis=1))
    if len(broken):
        raise InputError(
            f"{path} holds NaN or infinity in {len(broken):,} rows, first for itemID {broken[0]}. "
            "Write a row of zeros for an item that lacks this content."
        )
    return vectors
