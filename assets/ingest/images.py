"""Each item's images: found among the dataset's files, or fetched from their URLs."""

from pathlib import Path

import polars as pl

from winnowrec.assets.cache.code_digest import code_digest
from winnowrec.assets.cache.context import Result, RunContext, stage
from winnowrec.assets.cache.settings import FetchSettings, ItemImageSettings
from winnowrec.data_lake.sources.formats.blocks import content_of
from winnowrec.data_lake.sources.image_files import find_images
from winnowrec.data_lake.sources.limits import LARGEST_IMAGE
from winnowrec.data_lake.sources.remote.linked_images import LinkedImages
from winnowrec.data_lake.storage.store import Artifact, Counts
from winnowrec.models.features.decoding import upright

from . import ingestion

_LEAST_SIDE = 3


def code() -> str:
    return code_digest(__name__, "winnowrec.data_lake.sources.image_files")


@stage
def image_files(context: RunContext) -> dict[str, list[Path]]:
    found = images_of(context, ingestion.items(context).artifact, may_fetch=True)
    large = {p for paths in found.values() for p in paths if p.stat().st_size > LARGEST_IMAGE}
    if large:
        over = f"{len(large):,} images are over {LARGEST_IMAGE >> 20} MB"
        context.log(f"{over} and count as missing, first {min(large)}")
    kept = {item: [path for path in paths if path not in large] for item, paths in found.items()}
    return {item: paths for item, paths in kept.items() if paths}


def images_of(context: RunContext, items: Artifact, *, may_fetch: bool) -> dict[str, list[Path]]:
    """By item id."""
    source, settings = ingestion.source(context), context.settings("fetching", FetchSettings)
    hosts = {host.lower() for host in settings.private_hosts}
    linked = LinkedImages(context.lake, _is_image, settings.picture_seconds, hosts, context.log)
    wanted = settings.fetch_pictures
    if wanted is None:
        has_vectors = "image_vectors" in source.files or "image" in context.dataset.vectors
        wanted = not source.images and not has_vectors
    return find_images(
        items.read("items", "item_id", "image"),
        source.images,
        source.files.get("items"),
        context.settings("item_images", ItemImageSettings).most_pictures,
        linked.fetch if wanted and may_fetch else linked.stored,
    )


@stage
def item_images(context: RunContext) -> Result:
    listed, files = ingestion.items(context), image_files(context)
    contents = [
        (item, content_of(path, context.lake)) for item, paths in files.items() for path in paths
    ]

    def build(folder: Path) -> Counts:
        found = pl.DataFrame(contents, {"item_id": pl.String, "content": pl.String}, orient="row")
        ids = listed.artifact.read("ids")
        table = ids.join(found, "item_id", "left", maintain_order="left_right")
        table.write_parquet(folder / "pictures.parquet")
        return {"pictures": len(contents), "missing": len(ids) - len(files)}

    key = [listed.artifact.table_digest("ids"), contents, code()]
    result = context.cached("item_images", key, build)
    return context.offer(result, [listed], {"item_images": ItemImageSettings})


def _is_image(path: Path) -> bool:
    """Hosts send a single pixel in place of an image that has gone."""
    image = upright(path, _LEAST_SIDE)
    return image is not None and min(image.size) >= _LEAST_SIDE
