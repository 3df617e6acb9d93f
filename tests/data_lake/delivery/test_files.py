"""Lists to paths and buckets, by the command and from datasets.toml."""

import csv
import io
import uuid

import polars as pl
import pytest
from s3fs import S3FileSystem
from typer.testing import CliRunner

from tests import servers
from tests.feeds import champion, configure, day, drop, retrain
from tests.servers import PASSWORD, SECRET
from tests.shops import rows_of
from winnowrec.data_lake.records.datasets import DatasetsFile
from winnowrec.data_lake.records.list_kinds import Kind
from winnowrec.pipelines import api, cli

TITLE = '=HYPERLINK("x"), 5% off\nnow'


def test_every_kind_has_its_titles_prices_and_reasons_and_text_stays_text(cheap_feed, monkeypatch):
    folder = cheap_feed
    items = pl.read_csv(folder / "items.csv", glob=False).with_row_index("price")
    items.with_columns(title=TITLE + pl.col("item_id")).write_csv(folder / "items.csv")
    retrain(folder)
    monkeypatch.chdir(folder / "feed")
    for kind in Kind:
        [done] = api.deliver("shop", "../out/a.parquet", kind=kind, folder=folder)
        columns = f"{kind.owner}, rank, item_id, '{TITLE}' || item_id, item_id[2:]::DOUBLE"
        expected = rows_of(folder, f"SELECT {columns}, score, reason, run_id FROM {kind.table}")
        found = pl.read_parquet(folder / "out" / "a.parquet", glob=False)
        assert (done.rows, found.rows()) == (len(expected), expected)

    monkeypatch.chdir(folder)
    said = CliRunner().invoke(cli.app, ["deliver", "shop", "--to", "top.CSV", "-k", "2"])
    with (folder / "top.CSV").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert (said.exit_code, {row["rank"] for row in rows}) == (0, {"1", "2"})
    assert [row["title"] for row in rows] == [f"'{TITLE}{row['item_id']}" for row in rows]
    assert "you have had this before" in {row["reason"] for row in rows}


def test_standing_deliveries_follow_a_retraining_a_rollback_and_a_forgetting(cheap_feed):
    def delivered(column):
        return set(pl.read_csv(folder / "out" / "new.csv", glob=False)[column])

    folder, first = cheap_feed, champion(cheap_feed)
    configure(folder, '[[datasets.shop.deliver]]\nto = "out/new.csv"\nkind = "new"\nk = 3')
    retrain(folder, settings={"list_length": 2})
    assert not (folder / "out").exists()  # one-off settings are never served
    drop(folder, "day-2.csv", day(2))
    retrain(folder)
    assert (delivered("rank"), delivered("run_id")) == ({1, 2, 3}, {champion(folder)})
    assert champion(folder) != first
    api.rollback("shop", folder=folder)
    users = delivered("user_id")
    assert delivered("run_id") == {first}
    api.forget("shop", "u7", folder=folder)
    assert users - delivered("user_id") == {"u7"}
    standing = DatasetsFile(folder).get("shop").deliver
    api.add("shop", interactions=folder / "feed", folder=folder)
    assert DatasetsFile(folder).get("shop").deliver == standing


def test_a_failure_fails_the_run_after_publishing_and_the_next_run_delivers(cheap_feed, refusal):
    folder, first = cheap_feed, champion(cheap_feed)
    for place in ("blocked/a.parquet", "b.parquet"):
        configure(folder, f'[[datasets.shop.deliver]]\nto = "{place}"')
    (folder / "blocked").touch()
    drop(folder, "day-2.csv", day(2))
    message = refusal(retrain, folder)
    assert "Cannot deliver for_you lists to blocked/a.parquet: " in message
    assert "are published" in message
    assert (
        set(pl.read_parquet(folder / "b.parquet", glob=False)["run_id"])
        == {champion(folder)}
        != {first}
    )
    assert "is erased from the lake" in refusal(api.forget, "shop", "u7", folder=folder)
    assert rows_of(folder, "FROM recommendations WHERE user_id = 'u7'") == []
    (folder / "blocked").unlink()
    retrain(folder)
    assert set(pl.read_parquet(folder / "blocked" / "a.parquet", glob=False)["run_id"]) == {
        champion(folder)
    }


def test_a_bucket_gets_the_file_or_keeps_the_old_one(
    cheap_feed, monkeypatch, refusal, tmp_path_factory
):
    def deliver(place, **options):
        return api.deliver("shop", place, folder=cheap_feed, **options)

    with servers.minio(tmp_path_factory.mktemp("minio")) as endpoint:
        monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "shop")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", PASSWORD)
        store, bucket = S3FileSystem(skip_instance_cache=True), f"s3://{uuid.uuid4().hex}"
        assert "no such bucket" in refusal(deliver, f"{bucket}/a.csv")
        store.mkdir(bucket)
        for name, read in {"a.csv": pl.read_csv, "new lists/a.parquet": pl.read_parquet}.items():
            deliver(f"{bucket}/{name}")
            monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", f"{SECRET}-wrong")
            assert "access is refused" in refusal(deliver, f"{bucket}/{name}", k=1)
            monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", PASSWORD)
            found = read(io.BytesIO(store.cat_file(f"{bucket}/{name}")))["user_id", "item_id"]
            assert found.rows() == rows_of(
                cheap_feed, "SELECT user_id, item_id FROM recommendations"
            )


@pytest.mark.parametrize(
    ("block", "words"),
    [
        (f'to = "postgresql://shop:{SECRET}@127.0.0.1/a"\ntable = "a"', "holds a password"),
        (f'url = "postgresql://shop:{SECRET}@127.0.0.1/a"', "to: Field required"),
        (f'to = "host=127.0.0.1 password={SECRET}"\ntable = "a"', "go together"),
        ('to = "postgresql://shop@127.0.0.1/a"', "go together"),
        ('to = "${URL}"\ntable = "a.b.c"', "NAME or SCHEMA.NAME"),
        (f'to = "${{URL}}"\ntable = "{"é" * 32}"', "63 bytes"),
        ('to = "https://127.0.0.1/a.csv"', "s3:// or postgresql://"),
        ('to = "a.xlsx"', ".csv or .parquet"),
        ('to = "a.csv"\nkind = "best"', "kind: Input should be 'for_you'"),
        ('to = "a.csv"\nk = 0', "k: Input should be greater than 0"),
        ('to = "a.csv"\n[[datasets.shop.deliver]]\nto = "a.csv"\nkind = "new"', "the same place"),
    ],
    ids=lambda given: "" if "=" in given else given,
)
def test_a_bad_block_is_explained_and_not_quoted(tmp_path_factory, refusal, block, words):
    folder = tmp_path_factory.mktemp("written")
    configure(folder, f'[datasets.shop]\ninteractions = "a"\n[[datasets.shop.deliver]]\n{block}')
    assert words in refusal(api.deliver, "shop", folder=folder)


def test_nothing_to_deliver_or_nowhere_to_deliver_it_is_explained(tmp_path, refusal):
    configure(tmp_path, '[datasets.shop]\ninteractions = "a"')
    assert "has no deliver block" in refusal(api.deliver, "shop", folder=tmp_path)
    assert "go with --to" in refusal(api.deliver, "shop", kind="new", folder=tmp_path)
    assert "serves no lists yet" in refusal(
        api.deliver, "shop", tmp_path / "a.csv", folder=tmp_path
    )


@pytest.mark.parametrize("place", ["items.csv", "feed/lists.csv", "feed/../feed/a/lists.parquet"])
def test_lists_go_nowhere_that_a_dataset_reads(cheap_feed, refusal, place):
    before = {path: path.read_bytes() for path in cheap_feed.glob("[fi]*/**/*.*")}
    items = (cheap_feed / "items.csv").read_bytes()
    assert "reads" in refusal(api.deliver, "shop", cheap_feed / place, folder=cheap_feed)
    assert before == {path: path.read_bytes() for path in cheap_feed.glob("[fi]*/**/*.*")}
    assert items == (cheap_feed / "items.csv").read_bytes()
