import dagster as dg
import numpy as np
import polars as pl
import pytest

from tests.shops import add_shop, items, rows_of
from winnowrec.assets.cache.metadata import preview
from winnowrec.assets.features import modalities
from winnowrec.assets.features.definitions import feature_checks
from winnowrec.assets.ingest.definitions import disjoint_splits
from winnowrec.data_lake.storage.current import Current
from winnowrec.data_lake.storage.store import Lake
from winnowrec.models.features import REDUCED_FILE
from winnowrec.pipelines import api


def test_a_pair_in_two_splits_fails():
    rows = pl.LazyFrame({"user_id": "u", "item_id": ["a", "b", "a"]})
    assert disjoint_splits(rows.head(2)).passed
    assert not disjoint_splits(rows).passed


@pytest.mark.parametrize(
    ("damage", "failed"),
    [
        (lambda rows: rows, []),
        (lambda rows: rows[::-1], ["aligned_with_items"]),
        (lambda rows: rows[1:], ["aligned_with_items"]),
        (lambda rows: np.where(rows > 0, np.inf, rows), ["finite"]),
    ],
)
def test_damaged_features_fail_their_check(shop, damage, failed):
    artifact = Current(Lake.of(shop), "shop").artifacts()["text_features"]
    path = artifact.folder / REDUCED_FILE
    np.save(path, damage(np.load(path)))
    results = feature_checks(artifact, items()["item_id"])
    assert [result.check_name for result in results if not result.passed] == failed


def test_a_failed_check_stops_the_training(tmp_path, monkeypatch):
    vectors = np.full((len(items()), 2), np.nan, np.float32)
    monkeypatch.setattr(modalities, "multi_hot", lambda *_: (vectors, []))
    with pytest.raises(api.InputError, match="finite"):
        api.run("shop", models=["winnow"], folder=add_shop(tmp_path))
    assert rows_of(tmp_path, "FROM runs") == []


def test_a_preview_shows_markup_as_text():
    shown = preview(pl.LazyFrame({"title": ["![x](y)|\n<b>"]}))
    assert shown == dg.MetadataValue.md("| title |\n| --- |\n" + r"| \!\[x\]\(y\)\| \<b\> |")
