import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.shops import interactions
from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.prepare.noise import Noise, donors, noisy_training_rows

ROWS = interactions().with_columns(is_positive=pl.col("rating") > 1)
TRAIN = ROWS.filter(split="train")


def pairs(rows):
    return set(rows.select("user_id", "item_id").rows())


@given(st.integers(2, 300), st.floats(0, 0.99), st.integers(0, 99))
def test_exactly_that_share_of_items_gets_another_items_vector(items, ratio, seed):
    chosen = donors(items, Noise("text", ratio, seed))
    assert (chosen != np.arange(items)).sum() == round(ratio * items)
    assert set(chosen) <= set(range(items))


@pytest.mark.parametrize(("ratio", "count"), [(0.05, 24), (0.1, 48), (0.15, 72), (0.2, 96)])
def test_rows_are_added_outside_every_split_and_removed_from_training(ratio, count):
    more, fewer = (noisy_training_rows(ROWS, Noise(kind, ratio, 0)) for kind in ("add", "remove"))
    assert (len(more), len(pairs(more) - pairs(ROWS))) == (480 + count, count)
    assert more.drop_nulls("rating").select(TRAIN.columns).equals(TRAIN)
    assert (more["split"] == "train").all()
    assert (len(fewer), len(pairs(TRAIN) - pairs(fewer))) == (480 - count, count)


@pytest.mark.parametrize("kind", ["add", "remove"])
def test_a_larger_share_changes_a_superset_and_another_seed_other_rows(kind):
    def changed(ratio, seed):
        return pairs(noisy_training_rows(ROWS, Noise(kind, ratio, seed))) ^ pairs(TRAIN)

    assert changed(0.05, 0) < changed(0.2, 0) == changed(0.2, 0) != changed(0.2, 1)


def test_more_rows_than_there_are_free_pairs_are_refused():
    with pytest.raises(InputError, match="only 0 pairs"):
        noisy_training_rows(
            ROWS.filter(pl.col("user_id").is_in(["000", "004"])), Noise("add", 0.5, 0)
        )
