"""Whether repeats count is decided on validation."""

import polars as pl
import pytest

from winnowrec.data_lake.gate.windows import with_window
from winnowrec.data_lake.prepare.event_log import EventLog
from winnowrec.data_lake.prepare.interactions import InteractionSettings, prepare
from winnowrec.data_lake.records.stage_records import SplitRecord
from winnowrec.data_lake.sources.raw import INTERACTIONS, conform

VALID, TEST = 8, 9


def log(returning, step=VALID):
    """100 users with ten steps each. At one step, the first few go back to their first item."""
    rows = [
        (f"u{user}", f"i{0 if n == step and user < returning else n}", 86_400 * n)
        for user in range(100)
        for n in range(10)
    ]
    table = pl.DataFrame(rows, ["user_id", "item_id", "timestamp"], orient="row")
    return conform(table.with_columns(pl.from_epoch("timestamp")), INTERACTIONS)


def decided(rows, is_dump=False, **settings):
    return prepare(rows, InteractionSettings(core=1, **settings), is_dump)


@pytest.mark.parametrize("split", ["user-time", "time", "leave-last-out"])
@pytest.mark.parametrize(("returning", "counts"), [(0, False), (4, False), (5, True), (60, True)])
def test_they_count_from_a_twentieth_of_the_validation_targets(split, returning, counts):
    found, stated = (decided(log(returning), split=split, allow_repeats=a) for a in (None, counts))
    assert found.record.counts_repeats == counts
    assert found.tables["events"].equals(stated.tables["events"])
    verdict = "count" if counts else "do not count"
    assert found.record.notes[-1].startswith(f"Repeats {verdict}: {returning}.0% of")


def test_test_rows_have_no_say():
    assert not decided(log(60, TEST)).record.counts_repeats


def test_a_stated_choice_wins():
    assert not decided(log(60), allow_repeats=False).record.counts_repeats
    assert decided(log(0), allow_repeats=True).record.counts_repeats


def test_they_never_count_where_pairs_stay_together():
    assert not decided(log(60), is_dump=True, split="user-time").record.allow_repeats
    assert not decided(log(60), split="random").record.allow_repeats


def test_the_gates_window_decides_for_itself():
    def counts(rows, of_the_dataset, stated=None):
        rules = SplitRecord(
            split_method="random", like_threshold=None, allow_repeats=of_the_dataset
        )
        events = EventLog.of(rows.with_columns(strength=1.0))
        return with_window(events, rules, 50, stated)[1].counts_repeats

    assert (counts(log(60, TEST), False), counts(log(60, 2), True)) == (True, False)
    assert (counts(log(60, TEST), True, False), counts(log(0), False, True)) == (False, True)
