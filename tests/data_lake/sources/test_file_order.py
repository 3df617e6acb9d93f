import os

import pytest

from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.sources.feeds import table_files
from winnowrec.data_lake.sources.file_order import newest


def written(folder, names, hours_apart=0):
    for number, name in enumerate(names):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).touch()
        os.utime(folder / name, (10**9 + 3600 * hours_apart * number,) * 2)
    return table_files(folder, ".")


def test_a_feed_is_its_finished_tables_in_number_order(tmp_path):
    names = "d10.csv", "d9.csv.gz", "d11.csv.part", ".d12.csv", "_SUCCESS", "notes.md"
    found = written(tmp_path, names)
    assert list(found) == list(table_files(tmp_path, "d*")) == ["d9.csv.gz", "d10.csv"]


@pytest.mark.parametrize(
    ("older", "newer"),
    [
        ("12-31-2026", "01-01-2027"),
        ("31.12.2026", "1.1.2027"),
        ("01-31-2027", "02-01-2027"),
        ("2026-12-31", "2027-01-01"),
        ("2027-01-01_0900", "2027-01-01_1700"),
        ("2026/12-31", "2027/01-01"),
        ("20261231", "20270101"),
        ("20261231235959", "20270101000000"),
        ("12312026", "01012027"),
        ("12-31-26", "01-01-27"),
        ("5Jan2027", "1Feb2027"),
        ("March 3, 2027", "April 1, 2027"),
        ("Dec 2026", "Jan 2027"),
        ("12-2026", "01-2027"),
    ],
)
def test_the_newest_by_its_date_counts_even_if_an_older_one_was_sent_again(tmp_path, older, newer):
    names = [f"stock_{date}.csv" for date in (newer, older)]
    assert list(newest(written(tmp_path, names, hours_apart=24))) == names[:1]


def test_a_doubt_is_settled_by_the_times_of_change_or_else_named(tmp_path):
    names = ["stock_02-01-2027.csv", "stock_01-02-2027.csv"]
    assert list(newest(written(tmp_path, names, hours_apart=24))) == names[1:]
    with pytest.raises(InputError, match="more than one way"):
        newest(written(tmp_path, names))


@pytest.mark.parametrize("names", [("12-31.csv", "01-01.csv"), ("thu.csv", "fri.csv")])
def test_names_without_a_date_count_only_if_the_times_of_change_agree(tmp_path, names):
    assert list(newest(written(tmp_path, names))) == [names[0]]
    with pytest.raises(InputError, match="not written last"):
        newest(written(tmp_path, names, hours_apart=24))
