from datetime import datetime

import numpy as np
import polars as pl
import pytest

from tests.data_lake.sources.dump_files import reviews, source, write
from tests.shops import rows_of
from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.prepare.catalogue import item_texts
from winnowrec.data_lake.storage import known_digests
from winnowrec.pipelines import api

REVIEWS = [
    {"reviewerID": "A", "asin": "0594", "overall": 5, "unixReviewTime": 86400, "vote": "1,341"},
    {"reviewerID": "B", "asin": "B1", "summary": "Q&amp;A", "reviewText": "a < b<br />ok&#33;"},
]


def amazon(folder, meta=(), rows=REVIEWS):
    write(folder / "Toys_5.json.gz", rows)
    if meta := list(meta):
        write(folder / "meta_Toys.json.gz", meta)
    return source(folder)


def test_a_dump_that_has_not_changed_is_not_read_again(tmp_path, monkeypatch):
    monkeypatch.setattr(known_digests, "LARGE_BYTES", 0)
    monkeypatch.setattr(known_digests, "SETTLED_SECONDS", -1)
    rows = [{"reviewerID": f"A{n % 5}", "asin": f"B{n // 5}", "overall": 5} for n in range(25)]
    api.add("toys", write(tmp_path / "Toys_5.json.gz", rows), folder=tmp_path)
    monkeypatch.setattr(known_digests, "file_digest", None)
    assert api.run("toys", select=["raw_data"], folder=tmp_path).computed == []


def test_amazon_reviews(tmp_path):
    assert amazon(tmp_path).read().interactions.rows() == [
        ("A", "0594", 5.0, datetime(1970, 1, 2), None),
        ("B", "B1", None, None, None),
    ]
    assert amazon(tmp_path).texts(pl.Series([1, 0])).to_list() == ["Q&A a < b ok!", None]


def test_amazon_2018_metadata_with_its_quirks(tmp_path):
    full = {
        "asin": "0594",
        "title": "<b>Tom &amp; Jo</b>",
        "brand": "Acme",
        "description": ["<style>p {}</style>One.", "Two."],
        "category": ["Toys &amp; Games", "Cars, Red", "Cars, Red", "</span>"],
        "rank": "5",
        "imageURL": ["small"],
        "imageURLHighRes": ["large", "other"],
    }
    empty = [
        {"asin": f"B{n}", "rank": []}
        | dict.fromkeys(["title", "brand", "description", "category"], nothing)
        for n, nothing in enumerate(["", [], {}])
    ]
    rows = [{"reviewerID": "A", "asin": item["asin"]} for item in (*empty, full)]
    items = amazon(tmp_path, [*empty, {"asin": "unsold"}, full, full], rows).read().items
    texts = [None, None, None, "Tom & Jo. Acme. Toys & Games, Cars, Red. One. Two."]
    assert item_texts(items).to_list() == texts
    assert items["categories"][-1].to_list() == ["Toys & Games", "Cars, Red"]
    assert items["image"].to_list() == [[], [], [], ["large"]]


def test_amazon_2018_has_feature_bullets_but_no_script_or_aggregate(tmp_path):
    details = [
        '<span class="a-text-bold">\n Average Customer Review:\n </span> 4.6 out of 5 stars',
        "<b>Amazon Best Sellers Rank:</b> #12 in Toys",
    ]
    script = "var aPageStart = (new Date()).getTime();\nvar ue_t0=ue_t0||+new Date();"
    meta = [
        {"asin": "0594", "title": script, "feature": ["<i>Red.</i>", *details, "Soft."]},
        {"asin": "B1", "title": "BudgetTime", "feature": ["Small."], "description": ["A clock."]},
    ]
    assert amazon(tmp_path, meta).read().items.select("title", "description").rows() == [
        (None, "Red. Soft."),
        ("BudgetTime", "Small. A clock."),
    ]


def test_amazon_2014_metadata_is_parsed_and_never_run(tmp_path):
    records = [
        {"asin": "B1"},
        {"asin": "0594", "title": "Jo's", "categories": [["A", "B"], ["A", "C"]]},
    ]
    items = amazon(tmp_path, map(repr, records)).read().items
    assert items.select("item_id", "title", "categories").rows() == [
        ("B1", None, None),
        ("0594", "Jo's", ["A", "B", "C"]),
    ]
    with pytest.raises(InputError, match="line 1: is not a whole record"):
        amazon(tmp_path, [f"{{'asin': open({str(tmp_path / 'ran')!r}, 'w')}}"]).read()
    assert not (tmp_path / "ran").exists()


def test_amazon_2023_takes_the_parent_item_milliseconds_and_the_main_image(tmp_path):
    review = {"user_id": "U", "asin": "child", "parent_asin": "P", "rating": 4.0, "title": "Good"}
    review |= {"text": "[[VIDEOID:3fa]] fine<br />", "timestamp": 1706659200123}
    images = [
        {"large": "a", "variant": "PT01"},
        {"large": "b", "hi_res": None, "variant": "MAIN"},
    ]
    meta = {"parent_asin": "P", "title": "Mug", "store": "Acme", "images": images}
    meta |= {
        "features": ["Red."],
        "description": ["Big."],
        "categories": ["Home"],
        "details": {"a": 1},
    }
    write(tmp_path / "Home.jsonl.gz", [review])
    write(tmp_path / "meta_Home.jsonl.gz", [{"parent_asin": "Q", "details": "none"}, meta])
    raw = source(tmp_path).read()
    assert raw.interactions.rows() == [("U", "P", 4, datetime(2024, 1, 31, 0, 0, 0, 123000), None)]
    assert raw.items.rows() == [("P", "Mug", "Red. Big.", "Acme", ["Home"], ["b"], None)]
    assert source(tmp_path).texts(pl.Series([0])).to_list() == ["Good fine"]


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("ratings_Toys.csv", ["A2VNYWOPJ13AFP,0594451647,4.0,86400"]),
        ("Toys.csv", ["0594451647,A2VNYWOPJ13AFP,4.0,86400"]),
        ("renamed.csv.gz", ["A2VNYWOPJ13AFP,0594451647,4.0,86400"]),
        (
            "Toys.csv",
            [
                "asin,overall,reviewerID,unixReviewTime",
                "0594451647,4,A2VNYWOPJ13AFP,86400000000000",
            ],
        ),
        (
            "Toys.csv.gz",
            [
                "user_id,parent_asin,rating,timestamp,history",
                "A2VNYWOPJ13AFP,0594451647,4,86400,a b",
            ],
        ),
    ],
)
def test_each_kind_of_ratings_file_has_the_user_as_the_user(tmp_path, name, lines):
    rows = source(write(tmp_path / name, lines)).read().interactions
    assert rows.select("user_id", "item_id", "rating").rows() == [
        ("A2VNYWOPJ13AFP", "0594451647", 4)
    ]


def test_a_ratings_file_whose_order_cannot_be_told_is_refused(tmp_path):
    with pytest.raises(InputError, match="which column is the item"):
        source(write(tmp_path / "Toys.csv", ["a,b,5.0,86400"])).read()


def test_a_benchmarks_three_files_are_a_given_split(tmp_path):
    for split in ("train", "valid", "test"):
        write(tmp_path / f"Toys.{split}.csv.gz", ["user_id,parent_asin,rating", f"U,{split},5"])
    whole = write(tmp_path / "Toys.csv.gz", ["user_id,parent_asin,rating", "U,other,5"])
    rows = source(tmp_path).read().interactions
    assert rows["item_id"].to_list() == rows["split"].to_list() == ["test", "train", "valid"]
    assert source(tmp_path).unused == [whole]
    (tmp_path / "Toys.valid.csv.gz").unlink()
    with pytest.raises(InputError, match="lacks its valid file"):
        source(tmp_path)


def test_image_features_reach_their_items_and_damage_is_named(tmp_path):
    write(tmp_path / "toys" / "reviews_Toys_5.json", reviews())
    records = [f"B{n:09}".encode() + np.full(4096, n, "<f4").tobytes() for n in (77, 3, 2)]
    path = tmp_path / "toys" / "image_features_Toys.b"
    for content, message in ((records[0][:-4], "cut off"), (records[0][:-4] + b"\xff" * 4, "NaN")):
        path.write_bytes(content)
        with pytest.raises(InputError, match=message):
            api.add("toys", path.parent, folder=tmp_path)
    path.write_bytes(b"".join(records))
    api.add("toys", path.parent, folder=tmp_path)
    api.run("toys", select=["image_features"], folder=tmp_path)
    found = rows_of(tmp_path, "SELECT item_id, vector[4096] FROM features")
    assert found == [("B000000002", 2), ("B000000003", 3)]


def test_files_that_cannot_be_used(tmp_path):
    with pytest.raises(InputError, match=r"Found no Amazon .*\(Toys_5.json.gz\)"):
        amazon(tmp_path, rows=[{"who": "A", "what": "B"}])
    with pytest.raises(InputError, match="another category"):
        amazon(tmp_path, [{"asin": "other"}]).read()
    path = write(tmp_path / "More_5.json.gz", REVIEWS * 500)
    with pytest.raises(InputError, match="a folder of its own"):
        source(tmp_path)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match=r"Cannot read .*More_5.* cut off"):
        source(path).read()
