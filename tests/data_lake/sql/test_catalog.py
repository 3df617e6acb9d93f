import shutil
import subprocess
import sys
from contextlib import contextmanager

import duckdb
import pytest

from tests.shops import ITEMS, USERS, rows_of
from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.sql import catalog
from winnowrec.data_lake.storage.store import Lake
from winnowrec.pipelines import api

SHELL = """
import duckdb, sys
shell = duckdb.connect(sys.argv[1], read_only=sys.argv[2] == "True")
print("open", flush=True)
for statement in sys.stdin:
    print(shell.execute(statement).fetchall(), flush=True)
"""


@contextmanager
def shell(lake, read_only):
    command = [
        sys.executable,
        "-c",
        SHELL,
        catalog.publish(lake).parents[2] / "results.duckdb",
        str(read_only),
    ]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        assert process.stdout.readline() == "open\n"

        def ask(statement):
            print(statement, file=process.stdin, flush=True)
            return process.stdout.readline().strip()

        yield ask


def test_an_empty_lake_has_the_same_commented_names_and_columns(shop, tmp_path):
    columns = (
        "SELECT table_name, column_name, data_type FROM information_schema.columns ORDER BY ALL"
    )
    assert rows_of(tmp_path / "empty", columns) == rows_of(shop, columns)
    assert not (tmp_path / "empty").exists()
    comments = "SELECT comment FROM duckdb_tables UNION ALL SELECT comment FROM duckdb_views"
    assert {comment[:4] for (comment,) in rows_of(shop, comments)} == {"One "}


def test_a_moved_lake_is_published_again(shop):
    assert rows_of(shop, "SELECT users, items, interactions FROM datasets") == [(USERS, ITEMS, 600)]
    moved = shop.rename(shop.with_name("moved"))
    assert rows_of(moved, "SELECT count(*) FROM interactions") == [(600,)]
    with duckdb.connect(moved / "data_lake/data/results.duckdb", read_only=True) as database:
        assert database.sql("SELECT count(*) FROM items").fetchall() == [(ITEMS + 1,)]


@pytest.mark.parametrize("read_only", [True, False])
def test_an_open_shell_fails_neither_a_query_nor_a_run(shop, read_only):
    with shell(Lake.of(shop), read_only) as ask:
        assert rows_of(shop, "SELECT count(*) FROM runs") == [(7,)]
        api.run("shop", models=["popularity"], seeds=[1], folder=shop)
        assert rows_of(shop, "SELECT count(*) FROM runs") == [(8,)]
        assert ask("SELECT count(*) FROM runs") == "[(7,)]"


def test_old_generations_go_unless_someone_writes_to_them_even_later(shop):
    lake = Lake.of(shop)
    written = catalog.publish(lake)
    with shell(lake, read_only=False) as ask:
        for _ in range(3):
            catalog.publish(lake, force=True)
        ask("CREATE TABLE mine AS SELECT 42")
    catalog.publish(lake, force=True)
    assert len(list((lake.root / "catalog").iterdir())) == 3
    with duckdb.connect(written, read_only=True) as database:
        assert database.sql("FROM mine").fetchall() == [(42,)]


def test_queries_cannot_change_the_catalog_and_mistakes_are_explained(shop):
    with pytest.raises(InputError, match="read-only"):
        api.sql("DELETE FROM metrics", folder=shop)
    with pytest.raises(InputError, match="metrics"):
        api.sql("FROM metric", folder=shop)
    assert rows_of(shop, 'SELECT INTERVAL 3 DAY AS a, 1 AS a, 2 AS "b.c"') == [("3 days", 1, 2)]


def test_a_table_written_into_a_copied_lake_is_kept(shop, tmp_path):
    lake = Lake.of(shutil.copytree(shop, tmp_path / "copy", symlinks=False))
    with duckdb.connect(lake.root / "results.duckdb") as database:
        database.execute("CREATE TABLE mine AS SELECT 42")
    catalog.publish(lake)
    with duckdb.connect(next(lake.root.glob("catalog/copied-*/results.duckdb"))) as database:
        assert database.sql("FROM mine").fetchall() == [(42,)]
