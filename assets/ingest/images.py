"""Each item's pictures: found among the dataset's files, or fetched from their addresses."""

from pathlib import Path

import polars as pl

from winnowrec.assets.cache.code_digest import code_digest
from winnowrec.assets.cache.context import Chain, Result, stage
from winnowrec.assets.cache.settings import FetchSettings, PictureSettings
from winnowrec.data_lake.sources.formats.blocks import content_of
from winnowrec.data_lake.sources.image_files import find_pictures
from winnowrec.data_lake.sources.limits import LARGEST_PICTURE
from winnowrec.data_lake.sources.remote.linked_images import LinkedPictures
from winnowrec.data_lake.storage.store import Artifact, Facts
from winnowrec.models.features.decoding import upright

from . import ingestion

_LEAST_SIDE = 3


def code() -> str:
    return code_digest(__name__, "winnowrec.data_lake.sources.image_files")


@stage
def picture_files(chain: Chain) -> dict[str, list[Path]]:
    found = pictures_of(chain, ingestion.items(chain).artifact, may_fetch=True)
    large = {p for paths in found.values() for p in paths if p.stat().st_size > LARGEST_PICTURE}
    if large:
        limit = f"{LARGEST_PICTURE >> 20} MB"
        chain.log(
            f"{len(large):,} pictures are over {limit} and count as missing, first {min(large)}"
        )
    return {
        item: kept
        for item, paths in found.items()
        if (kept := [p for p in paths if p not in large])
    }


def pictures_of(chain: Chain, items: Artifact, *, may_fetch: bool) -> dict[str, list[Path]]:
    """By item id."""
    source, settings = ingestion.source(chain), chain.settings("fetching", FetchSettings)
    hosts = {host.lower() for host in settings.private_hosts}
    linked = LinkedPictures(chain.lake, _is_picture, settings.picture_seconds, hosts, chain.log)
    wanted = settings.fetch_pictures
    if wanted is None:
        wanted = not source.pictures and "image_vectors" not in source.files
    return find_pictures(
        items.read("items", "item_id", "image"),
        source.pictures,
        source.files.get("items"),
        chain.settings("item_images", PictureSettings).most_pictures,
        linked.fetch if wanted and may_fetch else linked.stored,
    )


@stage
def item_images(chain: Chain) -> Result:
    listed, files = ingestion.items(chain), picture_files(chain)
    contents = [(item, content_of(path)) for item, paths in files.items() for path in paths]

    def build(folder: Path) -> Facts:
        found = pl.DataFrame(contents, {"item_id": pl.String, "content": pl.String}, orient="row")
        ids = listed.artifact.read("ids")
        table = ids.join(found, "item_id", "left", maintain_order="left_right")
        table.write_parquet(folder / "pictures.parquet")
        return {"pictures": len(contents), "missing": len(ids) - len(files)}

    result = chain.cached(
        "item_images", [listed.artifact.table_digest("ids"), contents, code()], build
    )
    return chain.offer(result, [listed], {"item_images": PictureSettings})


def _is_picture(path: Path) -> bool:
    """Hosts send a single pixel in place of a picture that has gone."""
    picture = upright(path, _LEAST_SIDE)
    return picture is not None and min(picture.size) >= _LEAST_SIDE
