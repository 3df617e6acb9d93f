import gzip
import json
from datetime import datetime

import numpy as np
import pytest

from winnowrec.data_lake.demo.shop import write_shop
from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.files import file_digest
from winnowrec.data_lake.items import item_texts
from winnowrec.data_lake.sources.recognise import recognise

REVIEWS = [
    {"reviewerID": "A", "asin": "0594", "overall": 5, "unixReviewTime": 86400, "vote": "1,341"},
    {"reviewerID": "B", "asin": "B1", "summary": "Q&amp;A", "reviewText": "a < b<br />ok&#33;"},
]


def amazon(folder, meta_lines=(), reviews=REVIEWS):
    for name, lines in (("Toys_5", map(json.dumps, reviews)), ("meta_Toys", meta_lines)):
        if text := "".join(f"{line}\n" for line in lines):
            (folder / f"{name}.json.gz").write_bytes(gzip.compress(text.encode()))
    return recognise(folder)


def test_amazon_reviews(tmp_path):
    assert amazon(tmp_path).read().interactions.rows() == [
        ("A", "0594", 5.0, datetime(1970, 1, 2), None, None),
        ("B", "B1", None, None, "Q&A a < b ok!", None),
    ]


def test_amazon_2018_metadata_with_its_quirks(tmp_path):
    full = {
        "asin": "0594",
        "title": "<b>Tom &amp; Jo</b>",
        "brand": "Acme",
        "description": ["<style>p {}</style>One.", "Two."],
        "category": ["Toys &amp; Games", "Cars, Red", "Cars, Red", "</span>"],
        "rank": "5",
    }
    empty = [
        {"asin": f"B{n}", "rank": []}
        | dict.fromkeys(["title", "brand", "description", "category"], nothing)
        for n, nothing in enumerate(["", [], {}])
    ]
    items = amazon(tmp_path, map(json.dumps, [*empty, full, full])).read().items
    texts = [None, None, None, "Tom & Jo. Acme. Toys & Games, Cars, Red. One. Two."]
    assert item_texts(items).to_list() == texts
    assert items["categories"][-1].to_list() == ["Toys & Games", "Cars, Red"]


def test_amazon_2014_metadata_is_parsed_and_never_run(tmp_path):
    records = [
        {"asin": "B1"},
        {"asin": "0594", "title": "Jo's", "categories": [["A", "B"], ["A", "C"]]},
    ]
    items = amazon(tmp_path, map(repr, records)).read().items
    assert items.select("item_id", "title", "categories").rows() == [
        ("B1", None, []),
        ("0594", "Jo's", ["A", "B", "C"]),
    ]
    with pytest.raises(InputError, match="line 1 is not a record"):
        amazon(tmp_path, [f"{{'asin': open({str(tmp_path / 'ran')!r}, 'w')}}"]).read()
    assert not (tmp_path / "ran").exists()


def test_amazon_files_that_cannot_be_used(tmp_path):
    with pytest.raises(InputError, match="neither Amazon reviews"):
        recognise(tmp_path)
    with pytest.raises(InputError, match="no reviewerID"):
        amazon(tmp_path, reviews=[{"user_id": "A", "asin": "B"}]).read()
    source = amazon(tmp_path, reviews=REVIEWS * 500)
    source.files["reviews"].write_bytes(source.files["reviews"].read_bytes()[:-20])
    with pytest.raises(InputError, match=r"Cannot read .*Toys_5"):
        source.read()


def mmrec(folder, vectors, mapped=True):
    (folder / "toy.inter").write_text("userID\titemID\tx_label\n0\t1\t0\n0\t0\t2\n")
    if mapped:
        (folder / "i_id_mapping.csv").write_text("asin\titemID\n0594\t1\nB7\t0\n")
        (folder / "u_id_mapping.csv").write_text("user_id\tuserID\nAL\t0\n")
    np.save(folder / "text_feat.npy", vectors)
    return recognise(folder).read()


@pytest.mark.parametrize(
    ("mapped", "ids"), [(True, ("AL", "B7", "0594")), (False, ("0", "0", "1"))]
)
def test_mmrec_rows_of_features_belong_to_their_items(tmp_path, mapped, ids):
    raw = mmrec(tmp_path, np.array([[1.0], [2.0]]), mapped)
    user, first, second = ids
    rows = raw.interactions.select("user_id", "item_id", "split").rows()
    assert rows == [(user, second, "train"), (user, first, "test")]
    assert dict(zip(raw.items["item_id"], raw.vectors["text"][:, 0], strict=True)) == {
        first: 1,
        second: 2,
    }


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
        mmrec(tmp_path, vectors)


def test_the_demo_shop_repeats_and_takes_a_size(tmp_path):
    for name in ("first", "again"):
        write_shop(tmp_path / name, users=50)
    first, again = (
        [file_digest(f) for f in sorted((tmp_path / n).rglob("*.*"))] for n in ("first", "again")
    )
    assert first == again
    source = recognise(tmp_path / "first")
    raw = source.read()
    assert raw.interactions["user_id"].n_unique() == 50
    assert len(raw.items) == len(list(source.pictures.iterdir())) == 20
