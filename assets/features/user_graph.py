"""Each user's most alike other users, from training rows alone."""

from pathlib import Path
from typing import Any

import polars as pl

from winnowrec.assets.cache.code_digest import code_digest
from winnowrec.assets.cache.context import Result, RunContext, stage
from winnowrec.assets.cache.settings import NeighbourSettings
from winnowrec.assets.ingest import ingestion
from winnowrec.data_lake.prepare.noise import Noise
from winnowrec.data_lake.storage.store import Facts

from .noisy_inputs import noisy_interactions


def code() -> str:
    return code_digest(__name__, "winnowrec.models.neighbours.similar_users")


@stage
def user_neighbours(context: RunContext, noise: Noise | None) -> Result:
    settings, raw = (
        context.settings("user_neighbours", NeighbourSettings),
        ingestion.raw_data(context),
    )
    is_noisy = noise is not None and noise.changes_rows
    table = "training" if is_noisy else "interactions"
    rows = (
        noisy_interactions(context, noise)
        if noise and is_noisy
        else ingestion.interactions(context)
    )
    inputs = [
        rows.only(table),
        *([raw.only("friends")] if raw.artifact.has_table("friends") else []),
    ]

    def build(folder: Path) -> Facts:
        train = rows.artifact.read(table).filter(pl.col("split") == "train")
        friends = raw.artifact.read("friends") if raw.artifact.has_table("friends") else None
        edges = _edges(train, friends, settings)
        edges.write_parquet(folder / "user_neighbours.parquet")
        return {"edges": len(edges), "users_with_neighbours": edges["user_id"].n_unique()}

    key = [[part.artifact.digest for part in inputs], settings, code()]
    result = context.cached("user_neighbours", key, build)
    return context.offer(result, inputs, {"user_neighbours": NeighbourSettings})


def _edges(
    train: pl.DataFrame, friends: pl.DataFrame | None, settings: NeighbourSettings
) -> pl.DataFrame:
    from scipy.sparse import csr_array

    from winnowrec.models.neighbours import similar_users

    users, items = (train[column].unique().sort() for column in ("user_id", "item_id"))

    def matrix(values: pl.Series, rows: pl.Series, columns: pl.Series, known: pl.Series) -> Any:
        places = [
            ids.cast(pl.Enum(among)).to_physical()
            for ids, among in ((rows, users), (columns, known))
        ]
        cells = tuple(place.cast(pl.Int64).to_numpy() for place in places)
        return csr_array((values.to_numpy(), cells), (len(users), len(known)))

    if train["rating"].drop_nulls().n_unique() > 1:
        rated = train.drop_nulls("rating")
    else:
        rated = train.filter("is_positive").with_columns(rating=1.0)
    known = pl.all_horizontal(pl.all().is_in(users.implode()))
    pairs = (
        users.clear().to_frame().with_columns(friend_id="user_id") if friends is None else friends
    )
    pairs = pairs.filter(known).unique()
    found, others, similarities = similar_users.user_neighbours(
        matrix(rated["rating"], rated["user_id"], rated["item_id"], items),
        matrix(pl.ones(len(pairs), eager=True), pairs["user_id"], pairs["friend_id"], users),
        settings.similar_users,
        settings.overlap_shrinkage,
        settings.friend_weight,
    )
    edges = pl.DataFrame({"user_id": users.gather(found), "neighbour_id": users.gather(others)})
    return edges.with_columns(
        rank=pl.int_range(1, pl.len() + 1).over("user_id"),
        similarity=pl.Series(similarities, dtype=pl.Float32),
    )
