import time
import uuid
from pathlib import Path

import dagster as dg
import pytest
from s3fs import S3FileSystem

from tests import servers
from tests.daemon import Daemon
from tests.data_lake.sources.mirrors.copies import (
    assert_an_outage_loses_nothing,
    inodes,
    mirror,
    mirror_count,
    updated,
)
from tests.feeds import SETTINGS, configure, day, served
from tests.loopback import relaying
from tests.servers import PASSWORD, SECRET
from winnowrec.data_lake.records.datasets import DatasetsFile
from winnowrec.pipelines import api


@pytest.fixture(scope="module")
def endpoint(tmp_path_factory):
    with servers.minio(tmp_path_factory.mktemp("minio")) as found:
        yield found


class Bucket:
    def __init__(self):
        self.store, self.url = S3FileSystem(skip_instance_cache=True), f"s3://{uuid.uuid4().hex}"
        self.store.mkdir(self.url)

    def put(self, name, rows):
        self.store.pipe_file(f"{self.url}/{name}", rows.write_csv().encode())


@pytest.fixture
def bucket(endpoint, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "shop")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", PASSWORD)
    found = Bucket()
    for name in ("day-0.csv", "2024 [a]/day-1.csv", "_tmp/day-2.csv", "day-3.csv.part", "a.png"):
        found.put(f"feed/{name}", day(len(name)))
    found.put("feed-old/day-9.csv", day(1))
    return found


@pytest.mark.parametrize(
    ("place", "names", "adds_rows"),
    [
        ("feed", {"day-0.csv", "2024 [a]/day-1.csv"}, True),
        ("feed/", {"day-0.csv", "2024 [a]/day-1.csv"}, True),
        ("feed/day-?.csv", {"day-0.csv"}, True),
        ("f*/*.csv", {"feed/day-0.csv", "feed-old/day-9.csv"}, True),
        ("feed/**/day-1.*", {"2024 [a]/day-1.csv"}, True),
        ("feed/day-0.csv", {"day-0.csv"}, False),
    ],
)
def test_a_file_a_folder_or_a_pattern(bucket, tmp_path, place, names, adds_rows):
    added = api.add("shop", interactions=f"{bucket.url}/{place}", folder=tmp_path)
    assert (set(mirror(tmp_path).files()), added.summary["rows"]) == (names, 400 * len(names))
    assert DatasetsFile(tmp_path).get("shop").adds_rows(tmp_path) == adds_rows


def test_the_mirror_follows_the_bucket_and_fetches_only_what_it_must(bucket, tmp_path):
    for number in (1, 2, 3):
        bucket.put(f"days/{number}.csv", day(number))
    api.add("shop", interactions=f"{bucket.url}/days/", folder=tmp_path)
    before = inodes(files := mirror(tmp_path).files())
    assert files["1.csv"].stat().st_mtime == pytest.approx(
        bucket.store.modified(f"{bucket.url}/days/1.csv").timestamp(), abs=1
    )
    bucket.put("days/2.csv", day(7))
    bucket.store.rm_file(f"{bucket.url}/days/3.csv")
    bucket.put("days/4.csv", day(4))
    after = inodes(updated(tmp_path))
    assert (list(after), after["1.csv"]) == (["1.csv", "2.csv", "4.csv"], before["1.csv"])
    assert files["2.csv"].read_text() == day(7).write_csv()
    files["1.csv"].write_text("damaged")
    assert updated(tmp_path)["1.csv"].read_text() == day(1).write_csv()


def test_snapshots_with_the_items_among_them(bucket, tmp_path):
    bucket.put("all/2024-01-01.csv", day(0, 500))
    bucket.put("all/2024-01-02.csv", day(0, 600))
    bucket.put("all/items-1.csv", day(0, 600).select("item_id", title="item_id").unique())
    places = {"interactions": f"{bucket.url}/all/", "items": f"{bucket.url}/all/items-*"}
    summary = api.add("shop", **places, snapshot=True, folder=tmp_path).summary
    assert (summary["rows"], summary["with_title"]) == (600, summary["items"])


def test_credentials_come_from_the_usual_file_and_refusals_say_why(
    bucket, tmp_path, monkeypatch, refusal
):
    def add(url):
        return api.add("shop", interactions=url, folder=tmp_path)

    assert "no such bucket" in refusal(add, f"{bucket.url}/none.csv")
    assert "no table file" in refusal(add, f"{bucket.url}/feed/*.parquet")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", f"{SECRET}-old")
    assert "access is refused" in refusal(add, f"{bucket.url}/feed/")
    assert mirror_count(tmp_path) == 0
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    (Path.home() / ".aws").mkdir()
    (Path.home() / ".aws/credentials").write_text(
        f"[default]\naws_access_key_id = shop\naws_secret_access_key = {PASSWORD}"
    )
    assert add(f"{bucket.url}/feed/").summary["rows"] == 800


@pytest.mark.slow
def test_on_change_waits_for_a_quiet_bucket_and_the_lists_outlast_it(
    bucket, tmp_path, monkeypatch, refusal, dead_port
):
    bucket.put("days/0.csv", day(0, 1200))
    api.add("shop", interactions=f"{bucket.url}/days", folder=tmp_path)
    retrain = '[datasets.shop.retrain]\nschedule = "on_change"\npoll_seconds = 40'
    configure(tmp_path, SETTINGS + retrain)
    with dg.DagsterInstance.ephemeral() as instance:
        daemon, now = Daemon(tmp_path, instance), time.time
        sensor = daemon.repository.get_sensor_def("retrain_shop_on_change")
        bucket.put("days/1.csv", day(1))
        assert (sensor.minimum_interval_seconds, daemon.requests()) == (40, [])
        monkeypatch.setattr(time, "time", lambda: now() + 120)
        assert daemon.tick().success
        assert daemon.requests() == []
    lists, files = served(tmp_path), inodes(mirror(tmp_path).files())
    assert "u210" in {row[1] for row in lists}
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{dead_port}")
    assert "Could not connect" in refusal(api.run, "shop", select=["items"], folder=tmp_path)
    assert (served(tmp_path), inodes(mirror(tmp_path).files())) == (lists, files)


def test_a_bucket_that_goes_away_mid_read(bucket, endpoint, tmp_path, monkeypatch, refusal):
    def grow():
        bucket.put("feed/day-40.csv", day(40, 20_000))

    with relaying(int(endpoint.rpartition(":")[2])) as relay:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{relay.server_address[1]}")
        api.add("shop", interactions=f"{bucket.url}/feed", folder=tmp_path)
        assert_an_outage_loses_nothing(tmp_path, relay, grow, refusal)
