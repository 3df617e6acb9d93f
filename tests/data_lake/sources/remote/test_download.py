import time

import pytest

from tests.data_lake.sources.dump_files import reviews, write
from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.sources.remote import download, publishers
from winnowrec.data_lake.storage.store import Lake
from winnowrec.pipelines import api

CONTENT = bytes(range(256)) * 40


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr(download, "FIRST_PAUSE_SECONDS", 0)


def breaking_off(content, most, version, starts):
    def reply(request):
        known = request.headers.get("If-Range") == version
        start = int(request.headers["Range"][6:-1]) if known else 0
        starts.append(start)
        length = len(content) - start
        request.reply(
            206 if known else 200, content[start:][:most], Content_Length=length, ETag=version
        )

    return reply


@pytest.mark.parametrize(
    ("version", "expected"), [('"1"', [6000, 9000]), ('"2"', [0, 3000, 6000, 9000])]
)
def test_a_download_goes_on_where_it_broke_off_unless_the_file_has_changed(
    server, tmp_path, version, expected
):
    starts, target = [], tmp_path / "file"
    server.pages["/file"] = breaking_off(CONTENT, 1000, '"1"', starts)
    with pytest.raises(InputError, match="goes on where this stopped"):
        download.download(f"{server.address}/file", target)
    assert (starts, target.exists()) == (list(range(0, 6000, 1000)), False)
    now = CONTENT if version == '"1"' else CONTENT[::-1]
    server.pages["/file"] = breaking_off(now, 3000, version, starts := [])
    download.download(f"{server.address}/file", target)
    assert (starts, target.read_bytes()) == (expected, now)
    assert sorted(path.name for path in tmp_path.iterdir()) == [".file.digest", "file"]


@pytest.mark.parametrize(
    ("name", "paths"),
    [
        ("amazon2014:Toy Box", ["reviews_Toy_Box_5.json.gz", "meta_Toy_Box.json.gz"]),
        ("amazon2018:Toys", ["categoryFilesSmall/Toys_5.json.gz", "metaFiles2/meta_Toys.json.gz"]),
        ("amazon2023:Toys", ["raw/review_categories/Toys.jsonl.gz", "meta_Toys.jsonl.gz"]),
    ],
)
def test_a_name_is_downloaded_once_unless_its_copy_is_damaged(server, tmp_path, name, paths):
    for path, lines in zip(
        paths, (reviews(), [{"asin": "B000000001", "title": "Top"}]), strict=True
    ):
        server.pages[f"/{path}"] = write(tmp_path / "served.gz", lines).read_bytes()
    added = api.add("toys", name, base_url=server.address, folder=tmp_path)
    assert (added.summary["interactions"], added.summary["with_title"]) == (120, 1)
    server.asked.clear()
    api.run("toys", models=["popularity"], folder=tmp_path)
    assert server.asked == []
    [copy] = tmp_path.glob(f"data_lake/data/downloads/*/{paths[0].split('/')[-1]}")
    write(copy, reviews()[:-1])  # still a sound file, so only its digest gives it away
    assert api.run("toys", models=["popularity"], folder=tmp_path).computed == []
    assert server.asked == [f"/{paths[0]}"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("amazon2014:Nope", "nothing at .*reviews_Nope_5"),
        ("amazon2014:Babby", "nothing at .* Did you mean amazon2014:Baby"),
        ("amazon2014:Baby", "nothing at .* --base-url"),
        ("amazon2014:../up", "is no dataset"),
        ("amazon2015:Baby", "amazon2014, amazon2018"),
        ("yelp", "Accept them at"),
    ],
)
def test_a_name_that_cannot_be_had_says_why(server, tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        api.add("toys", name, base_url=server.address, folder=tmp_path)


@pytest.fixture
def requested(monkeypatch):
    """The URLs that would be downloaded. None is."""
    monkeypatch.setattr(publishers, "download", lambda url, target: urls.append(url))
    return (urls := [])


def test_both_files_of_amazon_2018_come_from_the_lab(requested, tmp_path):
    publishers.downloaded("amazon2018:Gift Cards", None, Lake.of(tmp_path))
    base = "https://mcauleylab.ucsd.edu/public_datasets/data/amazon_v2"
    assert requested == [
        f"{base}/categoryFilesSmall/Gift_Cards_5.json.gz",
        f"{base}/metaFiles2/meta_Gift_Cards.json.gz",
    ]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("amazon2018:Gift_Crads", "Did you mean amazon2018:Gift_Cards"),
        ("amazon2018:Amazon_Fashion", "Did you mean amazon2018:AMAZON_FASHION"),
        ("amazon2014:sports", "Did you mean amazon2014:Sports_and_Outdoors"),
        ("amazon2023:Baby", "Did you mean amazon2023:Baby_Products"),
        ("amazon2014:", "dataset. The categories of amazon2014 are Amazon_Instant_Video, .*Games"),
    ],
)
def test_an_unknown_category_gets_the_nearest_and_no_request(requested, tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        api.add("toys", name, folder=tmp_path)
    assert requested == []


@pytest.mark.parametrize(("header", "pauses"), [("30", [30]), ("soon", [0]), ("3600", [])])
def test_a_download_heeds_retry_after(server, tmp_path, monkeypatch, header, pauses):
    def busy_once(request):
        server.pages["/file"] = CONTENT
        request.reply(503, Retry_After=header)

    server.pages["/file"], slept = busy_once, []
    monkeypatch.setattr(time, "sleep", slept.append)
    if not pauses:
        with pytest.raises(InputError, match="a pause of 3,600 s"):
            download.download(f"{server.address}/file", tmp_path / "file")
    download.download(f"{server.address}/file", tmp_path / "file")
    assert (slept, (tmp_path / "file").read_bytes()) == (pauses, CONTENT)
