import numpy as np
import polars as pl
import pytest

from tests.data_lake.sources.dump_files import source
from tests.shops import rows_of
from winnowrec.data_lake.errors import InputError
from winnowrec.pipelines import api


def mmrec(folder, vectors, mapped=True):
    (folder / "toy.inter").write_text("userID\titemID\tx_label\n0\t1\t0\n0\t0\t2\n")
    if mapped:
        (folder / "i_id_mapping.csv").write_text("asin\titemID\n0594\t1\nB7\t0\n")
        (folder / "u_id_mapping.csv").write_text("user_id\tuserID\nAL\t0\n")
    np.save(folder / "text_feat.npy", vectors)
    return source(folder)


@pytest.mark.parametrize(
    ("mapped", "ids"), [(True, ("AL", "B7", "0594")), (False, ("0", "0", "1"))]
)
def test_mmrec_rows_of_features_belong_to_their_items(tmp_path, mapped, ids):
    found = mmrec(tmp_path, np.array([[1.0], [2.0]]), mapped)
    user, first, second = ids
    rows = found.read().interactions.select("user_id", "item_id", "split").rows()
    assert rows == [(user, second, "train"), (user, first, "test")]
    assert found.vectors("text", pl.Series([second, first])).tolist() == [[2], [1]]


@pytest.mark.parametrize(
    ("vectors", "message"),
    [
        (np.ones((3, 2)), "3 rows for 2 items"),
        (np.array([[1.0], [np.nan]]), "NaN .* itemID 1"),
        (np.array([{}, {}]), "Cannot read"),
    ],
)
def test_mmrec_features_that_cannot_be_used(tmp_path, vectors, message):
    with pytest.raises(InputError, match=message):
        mmrec(tmp_path, vectors).read()


def test_an_export_comes_back_with_the_same_likes_split_and_vectors(shop):
    api.export("shop", shop / "out", folder=shop)
    api.add("back", shop / "out", folder=shop)
    api.run("back", select=["image_features"], folder=shop)
    likes = "SELECT user_id, item_id, rating, split FROM interactions WHERE is_positive AND"
    there, back = (set(rows_of(shop, f"{likes} dataset = '{name}'")) for name in ("shop", "back"))
    assert (back, len(back)) == (there, 540)
    vectors = (
        "SELECT item_id, vector FROM features WHERE modality = 'image' AND item_id < 'i40' AND"
    )
    there, back = (
        dict(rows_of(shop, f"{vectors} dataset = '{name}'")) for name in ("shop", "back")
    )
    assert back.pop("i01") == back.pop("i02")  # no image, so the mean
    assert back == there
    with pytest.raises(api.InputError, match="new or empty"):
        api.export("shop", shop / "out", folder=shop)
