import pytest

from tests.data_lake.sources.dumps import reviews, write
from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.web import download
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
        ("amazon2014:../up", "is no dataset"),
        ("amazon2015:Baby", "amazon2014, amazon2018"),
        ("yelp", "Accept them at"),
    ],
)
def test_a_name_that_cannot_be_had_says_why(server, tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        api.add("toys", name, base_url=server.address, folder=tmp_path)
