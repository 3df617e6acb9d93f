import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import quote

import dagster as dg
import polars as pl
import pytest
from adbc_driver_postgresql import dbapi
from typer.testing import CliRunner

from tests import servers
from tests.daemon import Daemon
from tests.data_lake.sources.mirrors.copies import (
    assert_an_outage_loses_nothing,
    inodes,
    mirror,
    mirror_count,
    updated,
)
from tests.feeds import SETTINGS, champion, configure, day, served
from tests.loopback import relaying
from tests.servers import PASSWORD, SECRET
from tests.shops import rows_of
from winnowrec.data_lake.records.datasets import DatasetsFile
from winnowrec.data_lake.storage.store import Lake
from winnowrec.pipelines import api, cli

URL = "postgresql://shop:${SHOP_PASSWORD}@127.0.0.1/postgres"
ORDERS = "SELECT * FROM orders"


@pytest.fixture(scope="module")
def port():
    with servers.postgresql() as found:
        yield found


@pytest.fixture
def database(port, monkeypatch):
    """A cursor. The table `orders` has one day's rows."""
    monkeypatch.setenv("PGPORT", str(port))
    monkeypatch.setenv("SHOP_PASSWORD", PASSWORD)
    url = f"postgresql://shop:{quote(PASSWORD, safe='')}@127.0.0.1:{port}/postgres"
    with dbapi.connect(url, autocommit=True) as connection, connection.cursor() as cursor:
        cursor.adbc_ingest("orders", day(0, 1200).to_arrow(), mode="replace")
        yield cursor


def add(folder, url=URL, query=ORDERS, **options):
    return api.add("shop", interactions=url, query=query, folder=folder, **options)


def test_a_shops_column_types_are_read_through_the_command(database, tmp_path, monkeypatch):
    database.execute("CREATE TYPE maker AS ENUM ('Acme', 'Birk')")
    rows = """
        SELECT md5(user_id)::uuid AS user_id, substr(item_id, 2)::numeric(9, 2) AS item_id,
            4.5::numeric AS rating, timestamp AT TIME ZONE 'Europe/Oslo' AS "Order Date",
            '{"a": [1]}'::jsonb AS details, interval '1 day' AS wait, 12.5::money AS paid,
            ARRAY[md5('')::uuid] AS coupons
        FROM orders ORDER BY timestamp -- oldest first"""
    items = """
        SELECT n AS item_id, 'Acme'::maker AS brand, ARRAY['tools', 'iron, cast'] AS categories
        FROM generate_series(0, 200) AS n;"""
    monkeypatch.chdir(tmp_path)
    arguments = ["add", "shop", "--interactions", URL, "--query", rows, "--items-query", items]
    assert CliRunner().invoke(cli.app, arguments, catch_exceptions=False).exit_code == 0
    first = pl.read_parquet(*mirror(tmp_path).files().values()).row(0, named=True)
    assert first["Order Date"] == datetime(2023, 12, 31, 23, tzinfo=UTC)
    assert (first["details"], first["wait"], first["paid"]) == ('{"a": [1]}', "1 day", "12.5")
    assert first["coupons"] == ["d41d8cd9-8f00-b204-e980-0998ecf8427e"]
    query = "SELECT DISTINCT length(user_id), rating, brand, categories FROM interactions"
    assert rows_of(tmp_path, f"{query} JOIN items USING (item_id)") == [
        (36, 4.5, "Acme", ["tools", "iron, cast"])
    ]


def test_only_other_rows_make_a_new_file_and_one_run_asks_once(database, tmp_path):
    add(tmp_path, query=f"{ORDERS} ORDER BY random()")
    first, of_a_run = inodes(mirror(tmp_path).files()), DatasetsFile(tmp_path).get("shop")
    of_a_run.source(tmp_path, Lake.of(tmp_path))
    assert inodes(mirror(tmp_path).files()) == first
    database.execute("UPDATE orders SET item_id = 'i1' WHERE timestamp = '2024-01-01'")
    of_a_run.source(tmp_path, Lake.of(tmp_path))
    assert inodes(mirror(tmp_path).files()) == first
    assert inodes(updated(tmp_path)) != first


def test_a_query_cannot_write(database, tmp_path, refusal):
    database.execute("CREATE SEQUENCE tickets")
    query = "SELECT *, nextval('tickets') FROM orders"
    assert "read-only transaction" in refusal(add, tmp_path, query=query)


@pytest.mark.parametrize("way", ["PGPASSWORD", "PGPASSFILE", "WHOLE"])
def test_the_password_may_come_from_the_usual_places(database, tmp_path, monkeypatch, way):
    file = Path.home() / "passwords"
    file.write_text("*:*:*:shop:" + PASSWORD.replace(":", r"\:"))
    file.chmod(0o600)
    whole = URL.replace("${SHOP_PASSWORD}", quote(PASSWORD, safe=""))
    monkeypatch.setenv(way, {"PGPASSWORD": PASSWORD, "PGPASSFILE": str(file), "WHOLE": whole}[way])
    url = "${WHOLE}" if way == "WHOLE" else "postgresql://shop@127.0.0.1/postgres"
    assert add(tmp_path, url).summary["rows"] == 1200


def test_a_refused_add_says_why_and_leaves_nothing(
    database, tmp_path, monkeypatch, refusal, dead_port
):
    for query, words in [
        ("SELECT * FROM ordres", '"ordres" does not exist'),
        ("SELECT *, user_id FROM orders", "several columns called 'user_id'"),
        ("SELECT user_id FROM orders", "item_id"),
        (f"{ORDERS} WHERE false", "no interactions"),
    ]:
        assert words in refusal(add, tmp_path, query=query)
    monkeypatch.setenv("WHOLE", f"postgresql://shop:{SECRET}%zz@127.0.0.1/postgres")
    assert "percent-encoded" in refusal(add, tmp_path, "${WHOLE}")
    monkeypatch.setenv("SHOP_PASSWORD", f"{SECRET}-old")
    assert "password authentication failed" in refusal(add, tmp_path)
    monkeypatch.setenv("PGPORT", str(dead_port))
    assert "Connection refused" in refusal(add, tmp_path)
    monkeypatch.delenv("SHOP_PASSWORD")
    assert "SHOP_PASSWORD is not set" in refusal(add, tmp_path)
    assert (mirror_count(tmp_path), DatasetsFile(tmp_path).names()) == (0, [])


@pytest.mark.slow
def test_on_change_follows_the_rows_and_the_lists_outlast_the_server(
    database, tmp_path, monkeypatch, server, dead_port
):
    add(tmp_path, query=f"{ORDERS} ORDER BY random()")
    retrain = f'schedule = "on_change"\nquiet_seconds = 0\nwebhook = "{server.address}"'
    configure(tmp_path, f"{SETTINGS}[datasets.shop.retrain]\n{retrain}")
    (tmp_path / "dagster").mkdir()
    with dg.instance_for_test(temp_dir=str(tmp_path / "dagster")) as instance:
        daemon = Daemon(tmp_path, instance)
        sensor = daemon.repository.get_sensor_def("retrain_shop_on_change")
        assert (sensor.minimum_interval_seconds, len(daemon.requests())) == (300, 1)
        assert daemon.requests() == []
        database.adbc_ingest("orders", day(1).to_arrow(), mode="append")
        assert daemon.tick().success
        assert daemon.requests() == []
        lists = served(tmp_path)
        assert "u210" in {row[1] for row in lists}

        monkeypatch.setenv("PGPORT", str(dead_port))
        assert not Daemon(tmp_path, instance).tick().success
    [posted] = server.posted
    assert f"Cannot read {URL}" in posted["error"]
    assert SECRET not in posted["error"]
    assert served(tmp_path) == lists
    assert api.recommend("shop", items=["i3"], folder=tmp_path).run_id == champion(tmp_path)


@pytest.mark.slow
def test_an_experiment_keeps_to_one_state_of_a_table_that_changes(database, tmp_path):
    add(tmp_path, query=f"{ORDERS} WHERE random() < 0.9")
    configure(tmp_path, "[experiments]\nworkers = 1")
    options = {"select": ["leaderboard"], "models": ["popularity"], "seeds": [0]}
    swept = api.run("shop", **options, folder=tmp_path).experiments["leaderboard"]
    assert (swept.trained, swept.failed) == (1, 0)


def test_sqlite_is_read_where_it_lies_and_left_as_it_is(tmp_path, refusal):
    rows = [(*row[:2], None if n < 1100 else 4.5) for n, row in enumerate(day(0, 1200).rows())]
    with closing(sqlite3.connect(tmp_path / "a #1.db")) as connection, connection:
        connection.execute("CREATE TABLE orders (user_id, item_id, tip)")
        connection.executemany("INSERT INTO orders VALUES (?, ?, ?)", rows)
    url = "sqlite:///a #1.db"
    assert "readonly" in refusal(add, tmp_path, url, "DELETE FROM orders RETURNING *")
    assert "no such file" in refusal(add, tmp_path, "sqlite:///other.db")
    assert add(tmp_path, url).summary["rows"] == 1200
    assert not DatasetsFile(tmp_path).get("shop").adds_rows(tmp_path)


def test_a_mirror_goes_when_no_dataset_needs_it(database, tmp_path):
    add(tmp_path)
    api.add("twin", interactions=URL, query=ORDERS, folder=tmp_path)
    add(tmp_path, query=f"{ORDERS} LIMIT 1000")
    assert mirror_count(tmp_path) == 2
    add(tmp_path, query=f"{ORDERS} LIMIT 900")
    assert mirror_count(tmp_path) == 2
    listed = tmp_path / "datasets.toml"
    listed.write_text(listed.read_text().replace("900", "800"))
    assert api.gc(folder=tmp_path).filter(kind="mirrors")["count"].to_list() == [1]
    assert mirror_count(tmp_path) == 1


def test_a_server_that_goes_away_mid_read(database, port, tmp_path, monkeypatch, refusal):
    def grow():
        database.adbc_ingest("orders", day(1, 20_000).to_arrow(), mode="append")

    with relaying(port) as relay:
        monkeypatch.setenv("PGPORT", str(relay.server_address[1]))
        add(tmp_path)
        assert_an_outage_loses_nothing(tmp_path, relay, grow, refusal)
