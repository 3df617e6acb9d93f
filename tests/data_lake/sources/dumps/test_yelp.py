import io
import tarfile
from datetime import datetime
from zipfile import ZipFile

import numpy as np
import pytest
from PIL import Image

from tests.data_lake.sources.dump_files import source, write
from tests.feeds import configure
from tests.shops import QUICK, rows_of
from winnowrec.data_lake.errors import InputError
from winnowrec.pipelines import api

USERS, PLACES = [f"-u{n}" for n in range(6)], [f"-b{n}" for n in range(12)]


def yelp(folder, old=False, prefix="yelp_academic_dataset_"):
    """Places of even number are bars in Reno. Each user reviews place n in the year 2010 + n."""
    rows = [
        {"user_id": user, "business_id": place, "stars": 4 if old else 4.0, "text": "Nice\nplace"}
        | {"date": f"{2010 + n}-03-09" + ("" if old else " 00:00:00")}
        for user in USERS
        for n, place in enumerate(PLACES)
    ]
    kinds = (["Bars", "Beer, Wine"], []) if old else ("Bars, Beer", None)
    places = [
        {"business_id": place, "name": "Jo's", "city": ["Reno", "Tampa"][n % 2], "state": "NV"}
        | {"categories": kinds[n % 2], "attributes": [{"a": 1}, None, ["a"]][n % 3]}
        for n, place in enumerate(PLACES)
    ]
    friends = (["-u1", "stranger", "-u2"], []) if old else ("-u1, stranger, -u2", "None")
    users = [{"user_id": user, "friends": friends[user != "-u0"]} for user in USERS]
    tips = [{"user_id": "-u0", "business_id": "-b1", "text": "Go", "date": "2016-03-09"}]
    for name, lines in (("review", rows), ("business", places), ("user", users), ("tip", tips)):
        write(folder / f"{prefix}{name}.json", lines)
    return folder


def published(folder, archive):
    with tarfile.open(fileobj=(inner := io.BytesIO()), mode="w:gz") as tar:
        tar.add(folder, ".")
    archive.parent.mkdir(exist_ok=True)
    with ZipFile(archive, "w") as zipped:
        zipped.writestr("Yelp JSON/yelp_dataset.tar", inner.getvalue())
        zipped.writestr("__MACOSX/Yelp JSON/._yelp_dataset.tar", "junk")
    return archive


@pytest.mark.parametrize(("old", "second"), [(True, "Beer, Wine"), (False, "Beer")])
def test_old_and_new_releases_read_alike(tmp_path, old, second):
    raw = source(yelp(tmp_path, old, prefix="" if old else "yelp_academic_dataset_")).read()
    assert raw.interactions.row(1) == ("-u0", "-b1", 4, datetime(2011, 3, 9), None)
    assert len(raw.interactions) == 72
    assert raw.items.row(0) == ("-b0", "Jo's", "Reno, NV", None, ["Bars", second], None, None)
    assert not raw.items["categories"].to_list()[1]
    assert raw.friends.rows() == [("-u0", "-u1"), ("-u0", "-u2")]


def test_tips_stand_in_when_there_are_no_reviews(tmp_path):
    (yelp(tmp_path, prefix="") / "review.json").unlink()
    assert source(tmp_path).read().interactions.rows() == [
        ("-u0", "-b1", None, datetime(2016, 3, 9), None)
    ]


def test_filters_keep_whole_days_and_count_what_they_leave_out(tmp_path):
    folder = yelp(tmp_path / "yelp")
    filters = {
        "cities": ["reno "],
        "categories": ["BARS"],
        "since": "2012-03-09",
        "until": "2018-03-09",
    }
    added = api.add("y", folder, core=1, folder=tmp_path, **filters)
    assert list(added.summary["left_out"].values()) == [36, 12]
    api.run("y", select=["review_features"], folder=tmp_path)
    kept = [(f"-b{n}",) for n in (2, 4, 6, 8)]
    assert rows_of(tmp_path, "SELECT DISTINCT item_id FROM interactions ORDER BY ALL") == kept
    with pytest.raises(InputError, match="Did you mean 'tampa'"):
        api.add("y", folder, cities=["Tampaa"], folder=tmp_path)


def test_the_published_archives_give_pooled_photos_and_friends_as_neighbours(tmp_path):
    photos = {
        "p1": ("-b0", "red"),
        "p2": ("-b1", "blue"),
        "p3": ("-b2", "red"),
        "p4": ("-b2", "blue"),
    }
    listed = [{"photo_id": name, "business_id": place} for name, (place, _) in photos.items()]
    folder = write(
        tmp_path / "photos" / "photos.json", [*listed, {"photo_id": "gone", "business_id": "-b2"}]
    ).parent
    (folder / "photos").mkdir()
    for name, (_, colour) in photos.items():
        Image.new("RGB", (9, 9), colour).save(folder / "photos" / f"{name}.jpg")
    published(folder, tmp_path / "got" / "Yelp-Photos.zip")
    published(yelp(tmp_path / "yelp"), tmp_path / "got" / "Yelp-JSON.zip")
    added = api.add("y", tmp_path / "got", folder=tmp_path)
    assert set(added.files) == {"reviews", "businesses", "users", "photos", "pictures"}
    configure(tmp_path, f'[datasets.y.settings]\nimage_encoder = "{QUICK["image_encoder"]}"')
    api.run("y", select=["image_features", "user_neighbours"], folder=tmp_path)
    red, blue, both = (np.array(v) for (v,) in rows_of(tmp_path, "SELECT vector FROM features"))
    np.testing.assert_allclose(both, (red + blue) / 2, atol=1e-5)
    nearest = "SELECT neighbour_id FROM user_neighbours WHERE user_id = '-u0'"
    assert {("-u1",), ("-u2",)} <= set(rows_of(tmp_path, nearest))
