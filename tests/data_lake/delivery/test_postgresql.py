"""Lists to a table of a real server."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from urllib.parse import quote

import polars as pl
import pytest
from adbc_driver_postgresql import dbapi

from tests import servers
from tests.servers import PASSWORD, SECRET
from tests.shops import rows_of
from winnowrec.data_lake.delivery.postgresql import to_table
from winnowrec.pipelines import api

URL = "postgresql://shop:${SHOP_PASSWORD}@127.0.0.1/postgres"
COLUMNS = "title text, price numeric, score real, reason text, run_id text"


@pytest.fixture(scope="module")
def url():
    with servers.postgresql() as port:
        yield f"postgresql://shop:{quote(PASSWORD, safe='')}@127.0.0.1:{port}/postgres"


@contextmanager
def connected(url):
    with dbapi.connect(url, autocommit=True) as connection, connection.cursor() as cursor:

        def ask(statement):
            cursor.execute(statement)
            return cursor.fetchall() if statement.startswith("SELECT") else None

        yield ask


@pytest.fixture
def ask(url):
    with connected(url) as found:
        yield found


@pytest.fixture
def deliver(url, cheap_feed, monkeypatch):
    monkeypatch.setenv("PGPORT", url.rpartition(":")[2].partition("/")[0])
    monkeypatch.setenv("SHOP_PASSWORD", PASSWORD)
    return partial(api.deliver, "shop", to=URL, folder=cheap_feed)


def test_a_table_of_any_name_keeps_its_grants_and_views(ask, deliver, cheap_feed):
    name, quoted = 'My Shop.Top "10"; $1 %s', '"My Shop"."Top ""10""; $1 %s"'
    ask('CREATE SCHEMA "My Shop"')
    deliver(table=name, k=1)
    ask(f"CREATE VIEW shown AS SELECT user_id, rank, item_id, score, reason FROM {quoted}")
    ask("CREATE ROLE site")
    ask(f"GRANT SELECT ON {quoted} TO site")
    deliver(table=name)
    served = rows_of(
        cheap_feed, "SELECT user_id, rank, item_id, score, reason FROM recommendations"
    )
    assert sorted(ask("SELECT * FROM shown")) == sorted(served)
    assert ask(f"SELECT has_table_privilege('site', '{quoted}', 'SELECT')") == [(True,)]


def test_readers_see_one_whole_delivery_while_two_writers_take_turns(url, ask):
    def write(size):
        rows = pl.DataFrame({"user_id": range(size), "rank": 1, "title": "a\0b"})
        for _ in range(4):
            to_table(rows, url, "busy")

    count, seen = "SELECT count(*), min(title) FROM busy", set()
    write(10)
    with connected(url) as slow, ThreadPoolExecutor(2) as pool:
        slow("BEGIN ISOLATION LEVEL REPEATABLE READ")
        assert slow(count) == [(10, "ab")]
        writers = [pool.submit(write, size) for size in (5000, 8000)]
        while not all(writer.done() for writer in writers):
            seen.add(ask(count)[0][0])
        assert [writer.exception() for writer in writers] == [None, None]
        assert slow(count) == [(10, "ab")]
    assert {10} < seen <= {10, 5000, 8000}


def test_your_own_table_takes_its_own_types_and_a_failure_leaves_it_as_it_was(
    url, ask, deliver, refusal
):
    ask(
        "CREATE TABLE own (item_id bigint, user_id varchar(2), rank smallint, "
        f"{COLUMNS}, note text)"
    )
    to_table(pl.DataFrame({"user_id": "u1", "item_id": "17"}), url, "own")
    assert "invalid input syntax for type bigint" in refusal(deliver, table="own")
    ask("ALTER TABLE own ALTER item_id TYPE text")
    assert "too long" in refusal(deliver, table="own")
    assert ask("SELECT user_id, item_id FROM own") == [("u1", "17")]

    ask("CREATE TABLE orders AS SELECT 'u1' AS user_id, 'i1' AS item_id")
    assert "lacks the columns rank, title" in refusal(deliver, table="orders")
    assert ask("SELECT * FROM orders") == [("u1", "i1")]


def test_no_failure_shows_the_password(deliver, refusal, monkeypatch, dead_port):
    monkeypatch.setenv("SHOP_PASSWORD", f"{SECRET}-wrong")
    message = refusal(deliver, table="lists")
    assert message.startswith(f"Cannot deliver for_you lists to the table lists of {URL}: ")
    assert "password authentication failed" in message
    monkeypatch.setenv("WHOLE", f"postgresql://shop:{SECRET}@127.0.0.1:{dead_port}/postgres")
    assert "refused" in refusal(deliver, to="${WHOLE}", table="lists")
    assert "go together" in refusal(deliver, to="${WHOLE}")
    assert "UNSET is not set" in refusal(deliver, to="${UNSET}", table="lists")
    assert "holds a password" in refusal(
        deliver, to=URL.replace("${SHOP_PASSWORD}", SECRET), table="a"
    )
