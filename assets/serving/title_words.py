"""Item content for a model that reads none, so that its `similar` lists are of like things."""

import polars as pl
import torch
from torch import Tensor
from torch.nn.functional import normalize

from winnowrec.models.sparse import SparseMatrix

_WIDTH = 256


def word_vectors(items: pl.DataFrame) -> Tensor | None:
    """A random projection of the TF-IDF of titles and categories. None if no word is shared."""
    text = (
        pl.concat_list("title", pl.col("categories").fill_null([]))
        .list.join(" ")
        .str.to_lowercase()
    )
    words = items.select(word=text.str.extract_all(r"\w+").list.unique(maintain_order=True))
    entries = words.with_row_index().explode("word").drop_nulls()
    entries = entries.with_columns(count=pl.len().over("word")).filter(pl.col("count") > 1)
    if entries.is_empty():
        return None
    rows, columns, weights = entries.select(
        pl.col("index").cast(pl.Int64),
        pl.col("word").rank("dense").cast(pl.Int64) - 1,
        (len(items) / pl.col("count")).log().cast(pl.Float32),
    )
    shape = len(items), columns.n_unique()
    table = SparseMatrix.from_entries(
        rows.to_torch(), columns.to_torch(), shape, weights.to_torch()
    )
    directions = torch.randn(shape[1], _WIDTH, generator=torch.Generator().manual_seed(0))
    return normalize(table @ directions)
