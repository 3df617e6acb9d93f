"""The data gate's statistics, on a planted shop and over many seeds."""

import numpy as np
import polars as pl
import pytest

from tests.feeds import ITEMS, day
from winnowrec.data_lake.gate.gain import personal_gain
from winnowrec.data_lake.gate.loss import Loss
from winnowrec.data_lake.gate.new_rows import RowJudge

SEEDS = range(2, 22)


def rows(number, count=400):
    return day(number, count).with_columns(rating=pl.lit(None, pl.Float64))


HISTORY = pl.concat([rows(0, 1200), rows(1)])


def fault(new, *witnesses, history=HISTORY, listed=()):
    return RowJudge(history, pl.Series("item_id", listed, pl.String), 0.5).judge(new, witnesses)[0]


def shuffled(table, seed):
    return table.with_columns(pl.col("item_id").shuffle(seed))


def respelt(table, share=1.0):
    is_new = pl.int_range(pl.len()) < share * pl.len()
    return table.with_columns(
        item_id=pl.when(is_new).then("x" + pl.col("item_id")).otherwise("item_id")
    )


def test_the_gain_is_near_one_where_users_keep_to_a_kind_and_zero_when_shuffled():
    # Nine in ten of the other rows are of another kind.
    assert personal_gain(HISTORY, rows(2)).value == pytest.approx(0.9, abs=0.05)
    gains = np.array([personal_gain(HISTORY, shuffled(rows(seed), seed)) for seed in SEEDS])
    assert abs(gains[:, 0].mean()) < 0.03
    assert gains[:, 0].std() < gains[:, 1].mean() < 0.05


def test_first_time_users_count_too():
    strangers = rows(2, 1500).with_columns(user_id="new " + pl.col("user_id"))
    assert fault(strangers) is None
    assert "mismatched" in fault(shuffled(strangers, 0))


@pytest.mark.parametrize("count", [10, 40, 400, 8000])
def test_true_rows_pass_however_many_they_are(count):
    assert [fault(rows(seed, count)) for seed in SEEDS[:8]] == [None] * 8


def test_shuffled_and_random_items_are_caught_and_do_not_bear_each_other_out():
    garbage = [shuffled(rows(seed), seed) for seed in SEEDS[:8]]
    for number, table in enumerate(garbage):
        assert "mismatched" in fault(table, table, table, *garbage[:number])
    drawn = np.random.default_rng(0).integers(ITEMS, size=400)
    assert "mismatched" in fault(rows(2).with_columns(item_id=pl.format("i{}", pl.Series(drawn))))


def test_a_shop_whose_rows_were_never_personal_is_not_judged_on_that():
    assert fault(shuffled(rows(2), 2), history=shuffled(HISTORY, 0)) is None


def test_new_tastes_are_borne_out_by_later_files():
    def moved(number):
        table = rows(number, 1500)
        other = pl.col("user_id").str.slice(1).cast(int)
        return table.with_columns(user_id=pl.format("u{}", other // 10 + other % 10 * 20))

    assert "mismatched" in fault(moved(2))
    assert fault(moved(2), moved(3), moved(4)) is None


def test_a_launch_passes_and_wholly_new_ids_need_an_items_file_or_two_later_files():
    first, *later = (respelt(rows(number)) for number in (2, 3, 4))
    assert fault(respelt(rows(2), 0.8)) is None
    assert "0% of its new rows" in fault(first, later[0])
    assert fault(first, *later) is None
    assert fault(first, listed=first["item_id"]) is None
    assert "0% of its new rows" in fault(first, *later, listed=HISTORY["item_id"])


def test_ratings_on_another_scale_are_caught_and_a_stray_is_not():
    def rated(table, top):
        return table.with_columns(rating=(pl.int_range(pl.len()) % top + 1).cast(float))

    history = rated(HISTORY, 5)
    assert "200 of its new ratings are over 5" in fault(rated(rows(2), 10), history=history)
    assert fault(pl.concat([rated(rows(2), 5), rated(rows(3, 8), 8)]), history=history) is None


def test_what_has_aged_out_of_a_moving_export_is_lost_only_beyond_what_is_new():
    def days(numbers, prefix=""):
        return pl.DataFrame(
            {"user_id": f"{prefix}{n}", "item_id": item, "timestamp": n}
            for n in numbers
            for item in "ab"
        ).cast({"timestamp": pl.Datetime("us")})

    then = days(range(10))
    assert Loss.between(then, days(range(3, 13))) == Loss(0, 20, 0, 10)
    assert Loss.between(then, days(range(8, 11))) == Loss(14, 20, 7, 10)
    assert Loss.between(then, days([0, *range(3, 20)])) == Loss(4, 20, 2, 10)
    assert Loss.between(then, days(range(10), "x")).share == 1
