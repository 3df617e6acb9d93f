"""Whose lists a sale is held against, the rivals' lists, and the interval."""

from datetime import datetime, timedelta

import duckdb
import numpy as np
import polars as pl
import pytest
from scipy.stats import ttest_rel

from winnowrec.assets.outcomes.history import SALE
from winnowrec.assets.outcomes.later_sales import attributed
from winnowrec.assets.outcomes.rivals import Rivals
from winnowrec.data_lake.records.publications import Publication
from winnowrec.data_lake.sql.catalog_tables import schema

YEARS_LATER = 1000


def at(day):
    return datetime(2024, 1, 1) + timedelta(days=day)


def sales_of(*rows):
    return pl.DataFrame([(u, i, at(day), None) for u, i, day in rows], SALE, orient="row")


def published(*days):
    """Each is the day of a publication, and that of its newest row."""
    same = {"lists": "", "run_id": "", "model": "", "allow_repeats": True}
    return [
        Publication(number=number, published_at=at(day), rows_until=at(until), **same)
        for number, (day, until) in enumerate(days, 1)
    ]


@pytest.mark.parametrize(
    ("publications", "expected"),
    [
        ([(1.1, 0.9), (2.1, 1.9)], {0.9: None, 1.05: 1, 1.9: 1, 2.05: 1, 2.2: 2}),
        ([(1.1, 0.9), (1.5, 0.9), (2.1, 1.9)], {1.4: 1, 1.6: 2, 2.2: 3}),
        ([(YEARS_LATER + n, n + 0.5) for n in range(3)], {0.5: None, 1.5: 1, 1.6: 2, 9.1: 3}),
        ([(YEARS_LATER, 0.5), (YEARS_LATER + 1, 0.5)], {0.6: 2}),
        ([(1.1, 0.9), (2.1, 2.3)], {2.05: 1, 2.2: None, 2.4: 2}),
        ([(YEARS_LATER + n, until) for n, until in enumerate([1, 3, 2])], {2.5: 1, 3.5: 3}),
        ([(1.1, 0), (2.1, 1)], {1: 1, 2: 2}),
        ([(1.1, 1.09), (2.1, 2.09)], {0: None, 1: 1, 2: 2}),
    ],
    ids=[
        "live", "new stock at noon", "replayed", "replayed with new stock", "a clock that is ahead",
        "rows that were taken out and came back", "dates without times",
        "dates, and live events until the night's run",
    ],
)  # fmt: skip
def test_a_sale_goes_to_the_lists_of_its_time_unless_they_knew_it(publications, expected):
    sales = sales_of(*(("u", str(day), day) for day in expected))
    found = attributed(sales, published(*publications))
    numbers = dict(found.select("item_id", "publication").rows())
    assert {day: numbers.get(str(day)) for day in expected} == expected


def test_an_item_is_new_to_whoever_had_not_bought_it_when_the_lists_were_made():
    sales = sales_of(("a", "x", 0.5), ("a", "x", 1.5), ("b", "x", 1.5), (None, "x", 1.5))
    found = attributed(sales, published((1.1, 1)))
    assert sorted(found.select("user_id", "is_new").rows()) == [("a", False), ("b", True)]


def test_the_rivals_list_what_is_on_offer_and_not_barred_until_the_list_is_full():
    def lists(table):
        return dict(table.sort("rank").group_by("user_id").agg(pl.col("item_id").str.join()).rows())

    rivals = Rivals(pl.Series(["ann", "bo", "cy"]), pl.Series(list("abcde")), 3)
    barred = sales_of(("ann", "a", 0), ("ann", "c", 0), *(("cy", item, 0) for item in "abcd"))
    assert lists(rivals.recent_bestsellers(barred)) == {"ann": "bde", "bo": "abc", "cy": "e"}
    sales = sales_of(
        *[("ann", "c", 300), ("ann", "gone", 300), ("ann", "e", 300)],
        *[("bo", "e", 299), ("bo", "e", 298)],
        *[("bo", "d", 300.1), ("bo", "d", 300.2), ("bo", "d", 300.3)],  # one day counts once
        *[("bo", "b", 1), ("bo", "b", 2), ("bo", "b", 3)],  # long ago
    )
    assert lists(rivals.most_ordered(sales, barred)) == {"ann": "ebd", "bo": "edb", "cy": "e"}


def test_the_interval_is_a_paired_t_tests_in_which_each_user_counts_once():
    random, size = np.random.default_rng(0), 400
    sales = pl.DataFrame(
        {
            "publication": random.choice([1, 2, 3, 4], size, p=[0.3, 0.37, 0.3, 0.03]),
            "user_id": random.integers(40, size=size).astype(str),
            "rank": random.choice([1, 0], size),
            "most_ordered_rank": random.choice([1, 0, 0], size),
        }
    )
    runs = {1: "a", 2: "b", 3: "a", 4: "c"}
    with duckdb.connect().execute(schema()) as database:
        database.executemany(
            "INSERT INTO publications (dataset, publication, run_id, allow_repeats) "
            "VALUES ('shop', ?, ?, true)",
            list(runs.items()),
        )
        stored = sales.with_columns(pl.col("^.*rank$").replace(0, None), dataset=pl.lit("shop"))
        database.register("stored", stored.with_columns(kind=pl.lit("for_you")))
        database.execute("INSERT INTO later_sales BY NAME FROM stored")
        found = database.sql("FROM outcomes WHERE rival = 'most_ordered'").pl()
    found = found.rows_by_key("run_id", named=True, unique=True)
    means = pl.mean("rank", "most_ordered_rank")
    each = sales.group_by("user_id", run=pl.col("publication").replace_strict(runs)).agg(means)
    expected = {run: each.filter(run=run) for run in "ab"}
    for run, users in (expected | {None: each.group_by("user_id").agg(means)}).items():
        row, test = found[run], ttest_rel(users["rank"], users["most_ordered_rank"])
        assert (row["users"], row["recall"]) == (len(users), pytest.approx(users["rank"].mean()))
        interval = pytest.approx(test.confidence_interval(), abs=2e-5)
        assert (row["lead_low"], row["lead_high"]) == interval
    assert (found["c"]["users"] < 30, found["c"]["lead_low"]) == (True, None)
