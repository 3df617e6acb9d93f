"""An MMRec folder: a `.inter` table, ready-made features, and perhaps the original ids."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.sources.formats.blocks import kind_of, reading
from winnowrec.data_lake.sources.formats.columns import Columns
from winnowrec.data_lake.sources.formats.table_file import TableFile
from winnowrec.data_lake.sources.intake import Intake, Screen
from winnowrec.data_lake.sources.raw import Source, Vectors

from . import json_dumps
from .csv_dumps import read_interactions

USER_IDS, ITEM_IDS = "u_id_mapping.csv", "i_id_mapping.csv"
_ROLES = {
    USER_IDS: "user_ids",
    ITEM_IDS: "item_ids",
    "text_feat.npy": "text_vectors",
    "image_feat.npy": "image_vectors",
}
_ROWS_AT_ONCE = 4096


class MMRecSource(Source):
    kind = "mmrec"

    @classmethod
    def among(cls, paths: Sequence[Path]) -> Self | None:
        files = json_dumps.by_role(("interactions", p) for p in paths if kind_of(p) == ".inter")
        if not files:
            return None
        beside = {role: files["interactions"].with_name(name) for name, role in _ROLES.items()}
        return cls(files | {role: path for role, path in beside.items() if path.is_file()})

    def interactions(self, intake: Intake) -> Iterator[pl.DataFrame]:
        columns = {"user_id": "userID", "item_id": "itemID"}
        rows = read_interactions(intake, self.files["interactions"], columns)
        screen, indices = intake.screens[-1], rows["item_id"].cast(pl.UInt32, strict=False)
        problem = "is not a row number of the features."
        screen.reject_cells(rows, indices.is_null(), "item_id", problem)
        screen.require_few_faults()
        last = int(indices.fill_null(0).to_numpy().max(initial=0))
        self._check_vectors(len(self._item_names) or last + 1)
        rows = screen.passed(rows.with_columns(item_id=indices.cast(pl.String)))
        user_names = self._names("user_ids", "userID", "user_id")
        for column, names in (("user_id", user_names), ("item_id", self._item_names)):
            if names:
                unnamed = ~rows[column].is_in(list(names))
                screen.refuse(rows, unnamed, column, "is not in the id mapping. Add it there.")
                rows = rows.with_columns(pl.col(column).replace_strict(names))
        yield rows

    def items(self, intake: Intake, sold: pl.Series | None) -> pl.DataFrame:
        if self._item_names:
            return pl.DataFrame({"item_id": list(self._item_names.values())})
        last = -1 if sold is None else sold.cast(pl.Int64).to_numpy().max()
        return pl.select(item_id=pl.int_range(last + 1).cast(pl.String))

    def vectors(self, modality: str, item_ids: pl.Series) -> Vectors:
        rows = {name: index for index, name in self._item_names.items()}
        indices = (item_ids.replace_strict(rows) if rows else item_ids).cast(pl.Int64)
        matrix = _matrix(self.files[f"{modality}_vectors"])
        return np.asarray(matrix[indices.to_numpy()], np.float32)

    @cached_property
    def _item_names(self) -> dict[str, str]:
        names = self._names("item_ids", "itemID", "asin")
        if names.keys() != set(map(str, range(len(names)))):
            raise InputError(f"The itemID in {self.files['item_ids']} must run from 0 with no gap.")
        return names

    def _names(self, role: str, index: str, name: str) -> dict[str, str]:
        """The original id of each index; empty without the mapping file."""
        if role not in self.files:
            return {}
        screen = Screen(self.files[role])
        rows = TableFile(screen, Columns({"index": [index], "id": [name]}, ("index", "id"))).read()
        screen.require_filled(rows, "id")
        screen.require_few_faults(0)
        for column in ("index", "id"):
            screen.refuse(rows, rows[column].is_duplicated(), column, "is there twice.")
        return dict(rows.select("index", "id").iter_rows())

    def _check_vectors(self, items: int) -> None:
        for path in (path for role, path in self.files.items() if role.endswith("_vectors")):
            matrix = _matrix(path)
            if len(matrix) != items:
                raise InputError(
                    f"{path} has {len(matrix):,} rows for {items:,} items. "
                    "Row n must belong to itemID n."
                )
            parts = np.split(matrix, range(_ROWS_AT_ONCE, items, _ROWS_AT_ONCE))
            finite = np.concatenate([np.isfinite(part).all(axis=1) for part in parts])
            if not finite.all():
                raise InputError(
                    f"{path} holds NaN or infinity in {(~finite).sum():,} rows, first for itemID "
                    f"{finite.argmin()}. Write a row of zeros for an item that lacks this content."
                )


def _matrix(path: Path) -> NDArray[Any]:
    with reading(path):
        matrix: NDArray[Any] = np.load(path, mmap_mode="r", allow_pickle=False)
    if getattr(matrix, "ndim", 0) != 2 or matrix.dtype.kind not in "fiub":
        raise InputError(f"{path} must be one array of numbers, items × dimensions.")
    return matrix
