"""From a dataset's files to its interactions, items and pictures."""

from pathlib import Path

import numpy as np
import polars as pl

from winnowrec.data_lake.answers import Answers, as_rows
from winnowrec.data_lake.demo.shop import write_shop
from winnowrec.data_lake.files import digest, file_digest
from winnowrec.data_lake.interactions import InteractionSettings, prepare
from winnowrec.data_lake.items import catalogue
from winnowrec.data_lake.sources.pictures import find_pictures
from winnowrec.data_lake.sources.raw import Source, reading
from winnowrec.data_lake.sources.recognise import recognise
from winnowrec.data_lake.store import Artifact, Facts

from .chain import Chain, Result, stage
from .code import code_digest

_MODULES = {
    "demo_shop": ["demo.shop"],
    "raw_data": ["sources.recognise", "sources.tables"],
    "interactions": ["interactions"],
    "items": ["items"],
    "item_images": ["sources.pictures"],
}


def code(name: str) -> str:
    return code_digest(__name__, *(f"winnowrec.data_lake.{module}" for module in _MODULES[name]))


@stage
def source(chain: Chain) -> Source:
    users = chain.dataset.generated_users
    if users is None:
        return chain.dataset.source(chain.folder)

    def build(folder: Path) -> Facts:
        chain.log(f"Generating a shop of {users:,} made-up shoppers")
        write_shop(folder / "shop", users)
        return {}

    generated = chain.cached("demo_shop", [users, code("demo_shop")], build)
    return recognise(generated.artifact.folder / "shop")


@stage
def raw_data(chain: Chain) -> Result:
    files = source(chain)

    def build(folder: Path) -> Facts:
        raw = files.read()
        raw.interactions.write_parquet(folder / "interactions.parquet")
        raw.items.write_parquet(folder / "items.parquet")
        if raw.friends is not None:
            raw.friends.write_parquet(folder / "friends.parquet")
        for modality, vectors in raw.vectors.items():
            np.save(folder / f"{modality}.npy", vectors)
        return {"format": files.kind, "rows": len(raw.interactions), "item_rows": len(raw.items)}

    contents = {role: _content(path) for role, path in files.files.items()}
    return chain.cached("raw_data", [contents, chain.dataset.columns, code("raw_data")], build)


@stage
def interactions(chain: Chain) -> Result:
    raw, is_dump = raw_data(chain), source(chain).is_dump
    settings = chain.settings("interactions", InteractionSettings)
    answers = as_rows(Answers(chain.lake, chain.name).all() if settings.use_answers else [])

    def build(folder: Path) -> Facts:
        prepared = prepare(raw.artifact.read("interactions"), settings, is_dump=is_dump)
        if len(answers):
            prepared = prepared.with_answers(answers)
        rows = prepared.rows
        rows.drop("text").write_parquet(folder / "interactions.parquet")
        # The only review text that goes further, so no later stage can read a held-out review.
        train = rows.filter(pl.col("split") == "train")
        reviews = train.select("user_id", "item_id", "text").drop_nulls()
        reviews.write_parquet(folder / "training_reviews.parquet")
        return prepared.summary()

    key = [raw.artifact.table_digest("interactions"), settings, is_dump, code("interactions")]
    result = chain.cached("interactions", [*key, digest(answers.write_json())], build)
    # Only now: files that give no current interactions must not displace the ones that did.
    scopes = {"interactions": InteractionSettings}
    if chain.is_own(scopes):
        chain.offer(raw, [], {})
    return chain.offer(result, [raw.only("interactions")], scopes)


@stage
def items(chain: Chain) -> Result:
    raw, rows = raw_data(chain), interactions(chain)
    keep_unsold = source(chain).lists_unsold_items and rows.artifact.facts["core"] == 1

    def build(folder: Path) -> Facts:
        interacted = rows.artifact.read("interactions", "item_id").to_series()
        table = catalogue(raw.artifact.read("items"), interacted, keep_unsold=keep_unsold)
        table.write_parquet(folder / "items.parquet")
        # Apart, so that a new title retrains only the models that read titles.
        table.select("item_id").write_parquet(folder / "ids.parquet")
        unsold = len(table.filter(~pl.col("has_interactions")))
        return {"items": len(table), "unsold": unsold, "with_title": table["title"].count()}

    inputs = [raw.only("items"), rows.only("interactions")]
    key = [[part.artifact.digest for part in inputs], keep_unsold, code("items")]
    return chain.offer(chain.cached("items", key, build), inputs, {})


@stage
def picture_files(chain: Chain) -> dict[str, Path]:
    return pictures_of(chain, items(chain).artifact)


def pictures_of(chain: Chain, items: Artifact) -> dict[str, Path]:
    """By item id."""
    files, listed = source(chain), items.read("items", "item_id", "image")
    return find_pictures(listed, files.pictures, files.files.get("items"))


@stage
def item_images(chain: Chain) -> Result:
    listed = items(chain)
    contents = {item_id: _content(path) for item_id, path in picture_files(chain).items()}

    def build(folder: Path) -> Facts:
        content = pl.col("item_id").replace_strict(contents, default=None, return_dtype=pl.String)
        table = listed.artifact.read("ids").with_columns(content=content)
        table.write_parquet(folder / "pictures.parquet")
        return {"pictures": len(contents), "missing": len(table) - len(contents)}

    key = [listed.artifact.table_digest("ids"), contents, code("item_images")]
    return chain.offer(chain.cached("item_images", key, build), [listed], {})


def _content(path: Path) -> str:
    with reading(path):
        return file_digest(path)
