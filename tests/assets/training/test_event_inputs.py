from datetime import datetime, timedelta

import polars as pl
import pytest

from winnowrec.assets.training.event_inputs import end_of, indexed_events
from winnowrec.data_lake.prepare.id_index import IdIndex

START = datetime(1970, 1, 1)


def log_of(hours, **columns):
    times = [START + timedelta(hours=hour) for hour in hours]
    rows = pl.DataFrame({"user_id": "u", "timestamp": times, **columns})
    return rows.with_columns(strength=pl.lit(1, pl.Float32))


def events_of(log, pairs):
    users, items = (IdIndex.of(log[name]) for name in ("user_id", "item_id"))
    return indexed_events(log.lazy(), pairs, users, items, end_of(log.lazy()), shares_end=True)


@pytest.mark.parametrize(
    ("later", "end"), [([], 299), ([9000], 299), ([320, 9000], 320), ([9000] * 50, 9000)]
)
def test_a_few_rows_long_after_the_others_do_not_move_the_present(later, end):
    log = log_of([*range(300), *later], item_id="a", is_positive=True)
    events = events_of(log, log.tail(1))
    assert events.now == events.seconds.max() == end * 3600


def test_a_purchase_that_a_dislike_overruled_is_no_like():
    log = log_of([1, 2, 3], item_id=["a", "b", "a"], is_positive=[True, True, False])
    assert events_of(log, log.tail(2)).is_like.tolist() == [False, True, False]
